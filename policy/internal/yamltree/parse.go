package yamltree

import (
	"errors"
	"fmt"
	"strings"

	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/lexer"
	"github.com/goccy/go-yaml/parser"
	"github.com/goccy/go-yaml/token"
)

// maxExpandedSize bounds a document with its aliases written out.
const maxExpandedSize = 2 << 20

// Parse reads a file that holds one document. The tree is nil if the faults
// leave nothing worth checking further.
func Parse(data []byte) (*Node, []Fault) {
	text, fault := decodeText(data)
	if fault != nil {
		return nil, []Fault{*fault}
	}
	tokens := lexer.Tokenize(text)
	file, err := parser.Parse(tokens, 0, parser.AllowDuplicateMapKey())
	if err != nil {
		return nil, []Fault{syntaxFault(err)}
	}
	b := builder{anchors: map[string]*Node{}}
	root := &Node{Position: Position{1, 1}}
	for _, document := range file.Docs {
		if _, directive := document.Body.(*ast.DirectiveNode); directive || document.Body == nil {
			continue
		}
		if root.Kind != Empty {
			b.fail(positionOf(document.Start), "a second document begins here: a file holds one")
			break
		}
		root = b.build(document.Body)
	}
	if b.exploded {
		return nil, b.faults
	}
	return root, b.faults
}

func syntaxFault(err error) Fault {
	if syntax, ok := errors.AsType[yaml.Error](err); ok {
		return Fault{positionOf(syntax.GetToken()), "not valid YAML: " + syntax.GetMessage()}
	}
	return Fault{Position{1, 1}, "not valid YAML: " + err.Error()}
}

func positionOf(t *token.Token) Position {
	if t == nil || t.Position == nil {
		return Position{1, 1}
	}
	return Position{max(t.Position.Line, 1), max(t.Position.Column, 1)}
}

type builder struct {
	anchors  map[string]*Node
	faults   []Fault
	exploded bool
}

func (b *builder) fail(at Position, format string, args ...any) {
	b.faults = append(b.faults, Fault{at, fmt.Sprintf(format, args...)})
}

func (b *builder) build(source ast.Node) *Node {
	if source == nil || b.exploded {
		return &Node{}
	}
	n := &Node{Position: positionOf(source.GetToken()), size: 1}
	switch source := source.(type) {
	case *ast.NullNode:
	case *ast.AnchorNode:
		n = b.build(source.Value)
		b.anchors[source.Name.GetToken().Value] = n
	case *ast.AliasNode:
		name := source.Value.GetToken().Value
		if anchored, ok := b.anchors[name]; ok {
			return anchored
		}
		b.fail(n.Position, "*%s is not an alias of an earlier anchor: if it is a pattern, write it in quotes, %q", name, "*"+name)
	case *ast.TagNode:
		if tag := source.Start.Value; !strings.HasPrefix(tag, "!!") || tag == "!!binary" {
			b.fail(n.Position, "the tag %s has no meaning here", tag)
		}
		return b.build(source.Value)
	case *ast.MappingKeyNode:
		return b.build(source.Value)
	case *ast.SequenceNode:
		n.Kind = List
		for _, value := range source.Values {
			item := b.build(value)
			n.Items = append(n.Items, item)
			b.grow(n, item)
		}
	case *ast.MappingNode:
		b.fillMap(n, source.Values)
	case *ast.MappingValueNode:
		b.fillMap(n, []*ast.MappingValueNode{source})
	case *ast.LiteralNode:
		n.setText(strings.TrimRight(source.Value.Value, "\n"))
	default:
		n.setText(source.GetToken().Value)
	}
	return n
}

func (n *Node) setText(text string) {
	n.Kind, n.Text, n.size = Scalar, text, 1+len(text)
}

// grow counts a child into its parent, and stops an alias bomb.
func (b *builder) grow(parent, child *Node) {
	parent.size += child.size
	if parent.size > maxExpandedSize && !b.exploded {
		b.exploded = true
		b.fail(parent.Position, "aliases expand this to more than %d MiB", maxExpandedSize>>20)
	}
}

func (b *builder) fillMap(n *Node, entries []*ast.MappingValueNode) {
	n.Kind = Map
	if len(entries) > 0 {
		n.Position = positionOf(entries[0].Key.GetToken())
	}
	var merged []*Node
	seen := make(map[string]*Node, len(entries))
	for _, entry := range entries {
		key, value := b.build(entry.Key), b.build(entry.Value)
		b.grow(n, key)
		b.grow(n, value)
		first, duplicate := seen[key.Text]
		switch {
		case b.exploded:
			return
		case key.Kind != Scalar:
			b.fail(key.Position, "a key must be a name, not %s", key.Kind)
			continue
		case duplicate:
			b.fail(key.Position, "duplicate key %q: it is already on line %d", key.Text, first.Line)
			continue
		case !entry.Key.IsMergeKey():
			n.Pairs = append(n.Pairs, Pair{key, value})
		case value.Kind == List:
			merged = value.Items
		default:
			merged = []*Node{value}
		}
		seen[key.Text] = key
	}
	for _, other := range merged {
		if other.Kind != Map {
			b.fail(other.Position, "<< merges mappings, not %s", other.Kind)
		}
		for _, pair := range other.Pairs {
			if seen[pair.Key.Text] == nil {
				seen[pair.Key.Text] = pair.Key
				n.Pairs = append(n.Pairs, pair)
			}
		}
	}
}
