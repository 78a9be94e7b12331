package mounts

import (
	"errors"
	"io/fs"
	"path"
	"strings"
	"time"

	"github.com/bmatcuk/doublestar/v4"
	"golang.org/x/sys/unix"
)

// glob returns the paths that a pattern names. "**" doesn't follow symlinks,
// and neither does it enter /proc or /sys, unless the pattern starts there.
func (v *view) glob(pattern string) ([]string, error) {
	if !isGlob(pattern) {
		return []string{pattern}, nil
	}
	files := globView{view: v, kernel: within(pattern, "/proc") || within(pattern, "/sys")}
	options := []doublestar.GlobOption{doublestar.WithFailOnIOErrors()}
	if strings.Contains(pattern, "**") {
		options = append(options, doublestar.WithNoFollow())
	}
	var matches []string
	err := doublestar.GlobWalk(files, strings.TrimPrefix(pattern, "/"), func(name string, _ fs.DirEntry) error {
		matches = append(matches, path.Join("/", name))
		return nil
	}, options...)
	// A folder's name may look like a pattern, as "[id]" does in a web project.
	if _, literalErr := v.resolve(pattern); literalErr == nil {
		matches = append(matches, pattern)
	}
	return matches, err
}

// globView is a view as doublestar reads one.
type globView struct {
	view   *view
	kernel bool
}

func (globView) Open(name string) (fs.File, error) {
	return nil, &fs.PathError{Op: "open", Path: name, Err: errors.ErrUnsupported}
}

func (g globView) Stat(name string) (fs.FileInfo, error) {
	file, err := g.view.resolve("/" + name)
	if isMissing(err) {
		return nil, fs.ErrNotExist
	}
	return fileInfo{path.Base(name), file.node}, err
}

func (g globView) ReadDir(name string) ([]fs.DirEntry, error) {
	dir, err := g.view.resolve("/" + name)
	switch {
	case isMissing(err), !g.kernel && (within(dir.path, "/proc") || within(dir.path, "/sys")):
		return nil, nil
	case err != nil:
		return nil, err
	}
	return g.view.list(dir.path)
}

// fileInfo says only whether a file is a folder, which is all that globs need.
type fileInfo struct {
	name string
	node node
}

func (f fileInfo) Name() string     { return f.name }
func (f fileInfo) IsDir() bool      { return f.node.kind == unix.S_IFDIR }
func (fileInfo) Size() int64        { return 0 }
func (fileInfo) ModTime() time.Time { return time.Time{} }
func (fileInfo) Sys() any           { return nil }

func (f fileInfo) Mode() fs.FileMode {
	if f.IsDir() {
		return fs.ModeDir
	}
	return 0
}
