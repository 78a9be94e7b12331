package libsandbox

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// List returns the sandboxes under the runtime's root, by ID. Those whose state
// can't be read are reported to skipped.
func (r *Runtime) List(skipped func(id string, err error)) ([]*Sandbox, error) {
	entries, err := os.ReadDir(r.Root)
	if err != nil {
		return nil, err
	}
	var sandboxes []*Sandbox
	for _, entry := range entries {
		if !entry.IsDir() {
			continue
		}
		// Docker gives every runtime the same root, so some folders aren't ours.
		if sandbox, err := r.Load(entry.Name()); err == nil {
			sandboxes = append(sandboxes, sandbox)
		} else if !errors.Is(err, ErrNotExist) {
			skipped(entry.Name(), err)
		}
	}
	return sandboxes, nil
}

// Everywhere returns this user's sandboxes under every root, engines' included.
func (r *Runtime) Everywhere() []*Sandbox {
	var sandboxes []*Sandbox
	for _, runtime := range r.everyRoot() {
		found, _ := runtime.List(func(string, error) {})
		sandboxes = append(sandboxes, found...)
	}
	return sandboxes
}

// Find returns the sandbox, under any root, that has this ID or is the only
// one whose ID begins with it.
func (r *Runtime) Find(prefix string) (*Sandbox, error) {
	if sandbox, err := r.Load(prefix); !errors.Is(err, ErrNotExist) {
		return sandbox, err
	}
	var exact, partial []*Sandbox
	for _, runtime := range r.everyRoot() {
		entries, _ := os.ReadDir(runtime.Root)
		for _, entry := range entries {
			if !strings.HasPrefix(entry.Name(), prefix) {
				continue
			}
			switch sandbox, err := runtime.Load(entry.Name()); {
			case errors.Is(err, ErrNotExist):
			case err != nil:
				return nil, err
			case sandbox.id == prefix:
				exact = append(exact, sandbox)
			default:
				partial = append(partial, sandbox)
			}
		}
	}
	matches := exact
	if len(matches) == 0 {
		matches = partial
	}
	switch len(matches) {
	case 0:
		return nil, fmt.Errorf("%w: %s", ErrNotExist, prefix)
	case 1:
		return matches[0], nil
	}
	return nil, fmt.Errorf("%q is ambiguous: it matches %s and %s", prefix, matches[0].path(""), matches[1].path(""))
}

// rootIndex is a folder of symlinks to the roots that callers have chosen, by
// which commands find an engine's containers without being told where.
func (r *Runtime) rootIndex() string { return filepath.Join(r.RunDir, "roots") }

func (r *Runtime) registerRoot() error {
	link := filepath.Join(r.rootIndex(), fmt.Sprintf("%.8x", sha256.Sum256([]byte(r.Root))))
	err := os.Symlink(r.Root, link)
	if errors.Is(err, fs.ErrNotExist) {
		if err = os.MkdirAll(r.rootIndex(), 0o700); err == nil {
			err = os.Symlink(r.Root, link)
		}
	}
	if err != nil && !errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("register the state folder: %w", err)
	}
	return nil
}

func (r *Runtime) everyRoot() []*Runtime {
	roots := []string{r.Root}
	links, _ := os.ReadDir(r.rootIndex())
	for _, link := range links {
		if root, err := os.Readlink(filepath.Join(r.rootIndex(), link.Name())); err == nil {
			roots = append(roots, root)
		}
	}
	var runtimes []*Runtime
	var seen []fs.FileInfo
	for _, root := range roots {
		// One folder may go by two names, as /run and /var/run do.
		info, err := os.Stat(root)
		if err != nil || slices.ContainsFunc(seen, func(other fs.FileInfo) bool { return os.SameFile(info, other) }) {
			continue
		}
		runtime := *r
		runtime.Root = root
		runtimes, seen = append(runtimes, &runtime), append(seen, info)
	}
	return runtimes
}
