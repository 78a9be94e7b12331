package layer

import (
	"errors"
	"io/fs"
	"path"

	"golang.org/x/sys/unix"

	"github.com/agentrun/agentrun/session/internal/beneath"
)

// Copy fills an empty directory with a copy of one layer, marks and all. It
// calls step for each file.
func Copy(source *beneath.Dir, marks Marks, empty *beneath.Dir, step func()) error {
	f := flattener{copier: copier{marks: marks, keepMarks: true}, step: step}
	return f.run(Stack{Base: source, Marks: marks}, empty)
}

// CopyBase is [Copy] for a plain directory, which may be in use.
func CopyBase(source *beneath.Dir, marks Marks, empty *beneath.Dir, step func()) error {
	f := flattener{copier: copier{marks: marks}, step: step}
	return f.run(Stack{Base: source, Marks: marks}, empty)
}

// Merge fills an empty directory with one layer that has the effect of
// several. They must hold no redirect, and never change again: it shares
// their files by hard links.
func Merge(layers []*beneath.Dir, marks Marks, empty *beneath.Dir, step func()) error {
	f := flattener{copier: copier{marks: marks, keepMarks: true}, share: true, step: step}
	return f.run(Stack{Layers: layers, Marks: marks}, empty)
}

type inode struct{ device, number uint64 }

type flattener struct {
	copier
	share bool
	step  func()

	root *beneath.Dir
	// copies holds the first copy of each file that has several names.
	copies map[inode]*beneath.Entry
}

func (f *flattener) run(stack Stack, empty *beneath.Dir) error {
	f.root, f.copies = empty, map[inode]*beneath.Entry{}
	source, err := stack.openDir(".")
	if err != nil {
		return err
	}
	defer source.close()
	if err := f.fill(source, empty, "."); err != nil {
		return err
	}
	return MatchRoot(empty, stack)
}

func (f *flattener) fill(source mergedDir, into *beneath.Dir, dirPath string) error {
	names, err := namesIn(source.parts)
	if err != nil {
		return err
	}
	for _, name := range names {
		f.step()
		entry, err := source.topmost(name)
		switch {
		case entry == nil:
		case entry.IsDir():
			err = f.addDir(source, entry, into, path.Join(dirPath, name))
		default:
			err = f.addFile(entry, into, path.Join(dirPath, name))
		}
		if errors.Is(err, fs.ErrNotExist) && !f.keepMarks {
			// The user deleted it while we copied their directory.
			err = RemoveAll(into.Handle() + "/" + name)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (f *flattener) addDir(parent mergedDir, entry *beneath.Entry, into *beneath.Dir, dirPath string) error {
	name := path.Base(dirPath)
	source, err := parent.open(name)
	if err != nil {
		return err
	}
	defer source.close()
	if err := unix.Mkdirat(into.FD(), name, 0o700); err != nil {
		return into.Wrap("create", name, err)
	}
	dir, err := into.Sub(name)
	if err != nil {
		return err
	}
	defer dir.Close()
	if err := f.fill(source, dir, dirPath); err != nil {
		return err
	}
	if len(source.parts) > 1 {
		// Unless a directory merges with another or has an origin, the kernel
		// assumes that it holds no whiteout, and lists them as files.
		if err := dir.SetXattr(f.marks.origin(), ""); err != nil {
			return err
		}
	}
	if source.sealed {
		if err := dir.SetXattr(f.marks.opaque(), "y"); err != nil {
			return err
		}
	}
	return f.copyAttributes(entry, into, name)
}

func (f *flattener) addFile(entry *beneath.Entry, into *beneath.Dir, filePath string) error {
	name, id := path.Base(filePath), inode{entry.Dev, entry.Ino}
	linkTo := f.copies[id]
	if linkTo == nil && f.share {
		linkTo = entry
	}
	if linkTo != nil {
		if err := hardLink(linkTo, into, name); !errors.Is(err, unix.EMLINK) {
			return err
		}
	}
	if err := f.copyFile(entry, into, name); err != nil {
		return err
	}
	if entry.Nlink > 1 {
		f.copies[id] = &beneath.Entry{Root: f.root, Path: filePath}
	}
	return nil
}
