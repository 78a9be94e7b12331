// Package yamltree reads YAML into a small tree of text with positions, and
// writes such a tree back. It leaves every scalar's meaning to the caller, so
// that "off", 1 and "1" are never guessed at.
package yamltree

// Kind is the sort of a [Node].
type Kind int

// The kinds of node.
const (
	// Empty is a key with no value, or null.
	Empty Kind = iota
	Scalar
	List
	Map
)

func (k Kind) String() string {
	return [...]string{"nothing", "a single value", "a list", "a mapping"}[k]
}

// Position is a place in a file. Both numbers begin at 1.
type Position struct{ Line, Column int }

// Node is one value. Aliases share their anchor's node, so a tree is read-only.
type Node struct {
	Position
	Kind  Kind
	Text  string
	Items []*Node
	Pairs []Pair
	// Bare makes [Format] write a number or a boolean without quotes.
	Bare bool
	// size counts the nodes and bytes beneath this one, with aliases expanded.
	size int
}

// Pair is one entry of a mapping.
type Pair struct{ Key, Value *Node }

// Get returns the value of a mapping's key, or nil.
func (n *Node) Get(key string) *Node {
	for _, pair := range n.Pairs {
		if pair.Key.Text == key {
			return pair.Value
		}
	}
	return nil
}

// Add appends an entry to a mapping.
func (n *Node) Add(key string, value *Node) {
	n.Pairs = append(n.Pairs, Pair{Text(key), value})
}

// Text returns a scalar node.
func Text(text string) *Node { return &Node{Kind: Scalar, Text: text} }

// Fault is something wrong with a file's syntax.
type Fault struct {
	Position
	Message string
}
