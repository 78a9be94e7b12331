package policy

import (
	"crypto/sha256"
	"encoding/hex"
	"slices"

	"github.com/agentrun/agentrun/policy/internal/yamltree"
)

// Digest identifies the policy's rules, as "sha256:" and 64 hexadecimal digits.
// It doesn't depend on the policy's name, its files or how they spell a rule.
func (p *Policy) Digest() string {
	sum := sha256.Sum256([]byte(yamltree.Inline(p.tree())))
	return "sha256:" + hex.EncodeToString(sum[:])
}

func (p *Policy) tree() *yamltree.Node {
	return fileFields(&header{version: formatVersion}, p).encode()
}

// YAML returns the policy written out in full, as a file that needs no parent
// or preset but the built-in default.
func (p *Policy) YAML() []byte {
	root := p.tree()
	if !p.Hardened() {
		root.Pairs = slices.DeleteFunc(root.Pairs, func(pair yamltree.Pair) bool { return pair.Value.Kind == yamltree.Map })
	} else if process := root.Get("process"); process != nil {
		// This is the one list that default fills.
		process.Pairs = slices.DeleteFunc(process.Pairs, func(pair yamltree.Pair) bool { return pair.Key.Text == "capabilities" })
		own := list[string]{target: &p.Process.Capabilities, item: texts(nil, nil).item}.encode()
		if own == nil {
			own = &yamltree.Node{Kind: yamltree.List}
		}
		replacement := &yamltree.Node{Kind: yamltree.Map}
		replacement.Add("replace", own)
		process.Pairs = slices.Insert(process.Pairs, 0, yamltree.Pair{Key: yamltree.Text("capabilities"), Value: replacement})
	}
	return yamltree.Format(root)
}
