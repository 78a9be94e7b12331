package layer

import (
	"errors"
	"io/fs"
	"path"
	"slices"

	"github.com/agentrun/agentrun/session/internal/beneath"
)

// Pair is what two stacks have at one path. Either or both may be nil.
type Pair struct {
	Path     string
	Old, New *beneath.Entry
}

// Identical reports whether both sides agree in content, mode and owner.
func (p Pair) Identical() (bool, error) {
	if p.Old != nil && p.New != nil && (p.Old.Mode != p.New.Mode || p.Old.Uid != p.New.Uid || p.Old.Gid != p.New.Gid) {
		return false, nil
	}
	return beneath.SameContent(p.Old, p.New)
}

// Compare visits every path at which two stacks may differ, in order, each
// directory before what is in it. It reads only directories that the stacks
// don't share, so its cost follows the change and not the base. visit may
// return [fs.SkipDir] or [fs.SkipAll].
func Compare(older, newer Stack, visit func(Pair) error) error {
	err := compareOpened(".", visit,
		func() (mergedDir, error) { return older.openDir(".") },
		func() (mergedDir, error) { return newer.openDir(".") })
	if errors.Is(err, fs.SkipAll) {
		return nil
	}
	return err
}

func compareOpened(dirPath string, visit func(Pair) error, openOld, openNew func() (mergedDir, error)) error {
	older, err := openOld()
	if err != nil {
		return err
	}
	defer older.close()
	newer, err := openNew()
	if err != nil {
		return err
	}
	defer newer.close()

	names, err := namesIn(unshared(older.parts, newer.parts))
	if err != nil {
		return err
	}
	for _, name := range names {
		pair := Pair{Path: path.Join(dirPath, name)}
		if pair.Old, err = older.lookup(name); err != nil {
			return err
		}
		if pair.New, err = newer.lookup(name); err != nil {
			return err
		}
		err = visit(pair)
		if err == nil && (pair.Old.IsDir() || pair.New.IsDir()) {
			err = compareOpened(pair.Path, visit,
				func() (mergedDir, error) { return older.open(name) },
				func() (mergedDir, error) { return newer.open(name) })
		}
		if err != nil && !errors.Is(err, fs.SkipDir) {
			return err
		}
	}
	return nil
}

// unshared returns the parts of two directories, less those that both end in.
func unshared(a, b []part) []part {
	for len(a) > 0 && len(b) > 0 && a[len(a)-1].place == b[len(b)-1].place {
		a, b = a[:len(a)-1], b[:len(b)-1]
	}
	return slices.Concat(a, b)
}
