// Package layer reads, merges and mounts overlayfs layers. Reading needs no
// mount: it follows the kernel's rules for whiteouts, opaque directories and
// redirects itself.
package layer

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/agentrun/agentrun/session/internal/beneath"
)

// Stack is the tree that some layers show over a base. It owns no handle.
type Stack struct {
	// Layers has the topmost first.
	Layers []*beneath.Dir
	// Base is a plain directory, in which no mark means anything. It may be nil.
	Base  *beneath.Dir
	Marks Marks
}

// Bottom returns the stack without any layer.
func (s Stack) Bottom() Stack { return Stack{Base: s.Base, Marks: s.Marks} }

// Below returns what lies under the layer at the given depth.
func (s Stack) Below(depth int) Stack {
	s.Layers = s.Layers[depth+1:]
	return s
}

func (s Stack) roots() []*beneath.Dir {
	if s.Base == nil {
		return s.Layers
	}
	return append(slices.Clip(s.Layers), s.Base)
}

// Find returns the entry at a relative path, or nil. It follows no symlink.
func (s Stack) Find(name string) (*beneath.Entry, error) {
	parent, err := s.openDir(path.Dir(name))
	if err != nil {
		return nil, err
	}
	defer parent.close()
	return parent.lookup(path.Base(name))
}

// List returns the sorted names in a directory: none if there isn't one.
func (s Stack) List(name string) ([]string, error) {
	dir, err := s.openDir(name)
	if err != nil {
		return nil, err
	}
	defer dir.close()
	candidates, err := namesIn(dir.parts)
	if err != nil {
		return nil, err
	}
	var names []string
	for _, candidate := range candidates {
		entry, err := dir.lookup(candidate)
		if err != nil {
			return nil, err
		}
		if entry != nil {
			names = append(names, candidate)
		}
	}
	return names, nil
}

func (s Stack) openDir(name string) (mergedDir, error) {
	dir := mergedDir{stack: s}
	for _, root := range s.roots() {
		handle, err := root.Sub(".")
		if err != nil {
			dir.close()
			return mergedDir{}, err
		}
		dir.parts = append(dir.parts, part{place{root, "."}, handle})
	}
	for element := range strings.SplitSeq(name, "/") {
		if element == "" || element == "." {
			continue
		}
		child, err := dir.open(element)
		dir.close()
		if err != nil {
			return mergedDir{}, err
		}
		dir = child
	}
	return dir, nil
}

// place is where in a layer, or the base, something lies.
type place struct {
	root *beneath.Dir
	path string
}

// part is one layer's share of a directory.
type part struct {
	place
	handle *beneath.Dir
}

// stat is like lookup in one part, but returns whiteouts too.
func (p part) stat(name string) (*beneath.Entry, error) {
	entry, err := p.handle.Stat(name)
	if entry == nil {
		return nil, err
	}
	entry.Root, entry.Path = p.root, path.Join(p.path, name)
	if len(entry.Path) >= unix.PathMax {
		return nil, fmt.Errorf("%.60q... is nested too deep: a path may have %d bytes", entry.Path, unix.PathMax-1)
	}
	return entry, nil
}

// mergedDir is a directory of a stack. With no parts, it is an empty one.
type mergedDir struct {
	stack Stack
	parts []part
	// sealed is set when the last part hides whatever is below it.
	sealed bool
}

func (d mergedDir) close() {
	for _, part := range d.parts {
		part.handle.Close()
	}
}

// topmost returns the entry or whiteout that decides what a name is.
func (d mergedDir) topmost(name string) (*beneath.Entry, error) {
	for _, part := range d.parts {
		if entry, err := part.stat(name); entry != nil || err != nil {
			return entry, err
		}
	}
	return nil, nil
}

func (d mergedDir) lookup(name string) (*beneath.Entry, error) {
	entry, err := d.topmost(name)
	if isWhiteout(entry) {
		return nil, nil
	}
	return entry, err
}

// open returns a subdirectory, which is empty if name is anything else.
func (d mergedDir) open(name string) (child mergedDir, err error) {
	child = mergedDir{stack: d.stack}
	defer func() {
		if err != nil {
			child.close()
		}
	}()
	for _, parent := range d.parts {
		entry, err := parent.stat(name)
		if err != nil {
			return child, err
		}
		if entry == nil {
			continue
		}
		if child.sealed = !entry.IsDir(); child.sealed {
			break
		}
		handle, err := parent.handle.Sub(name)
		if err != nil {
			return child, err
		}
		child.parts = append(child.parts, part{place{parent.root, entry.Path}, handle})
		if parent.root == d.stack.Base {
			break
		}
		opaque, _, err := handle.Xattr(d.stack.Marks.opaque())
		if child.sealed = opaque == "y"; child.sealed || err != nil {
			return child, err
		}
		formerName, renamed, err := handle.Xattr(d.stack.Marks.redirect())
		if err != nil {
			return child, err
		}
		if renamed && !validRedirect(formerName) {
			return child, fmt.Errorf("%s has a damaged redirect %q", handle.Name(), formerName)
		}
		if path.IsAbs(formerName) {
			lower, err := d.stack.Below(slices.Index(d.stack.Layers, parent.root)).openDir(formerName)
			child.parts = append(child.parts, lower.parts...)
			return child, err
		}
		if renamed {
			name = formerName
		}
	}
	return child, nil
}

// validRedirect accepts one name, or a clean path from the layers' root.
func validRedirect(target string) bool {
	if path.IsAbs(target) {
		return path.Clean(target) == target
	}
	return target != "" && target != "." && target != ".." && !strings.Contains(target, "/")
}

// namesIn returns the names in any of the parts, whiteouts included, sorted.
func namesIn(parts []part) ([]string, error) {
	var all []string
	for _, part := range parts {
		names, err := part.handle.Names()
		if err != nil {
			return nil, err
		}
		all = append(all, names...)
	}
	slices.Sort(all)
	return slices.Compact(all), nil
}
