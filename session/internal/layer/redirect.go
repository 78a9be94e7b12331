package layer

import (
	"errors"

	"golang.org/x/sys/unix"

	"github.com/agentrun/agentrun/session/internal/beneath"
)

// stagedName is where, in the staging directory, a copy is put together.
const stagedName = "staged"

// ResolveRedirects gives each renamed directory in the top layer its own copy
// of what it shows from below. Otherwise it would turn empty when the rename
// is applied to the base. The layer must not be mounted.
//
// No step changes what the stack shows, so it may be killed and run again.
// staging is a directory beside the layer, on the same filesystem.
func ResolveRedirects(stack Stack, staging *beneath.Dir, step func()) error {
	root, err := stack.openDir(".")
	if err != nil {
		return err
	}
	defer root.close()
	r := resolver{copier: copier{marks: stack.Marks}, top: stack.Layers[0], staging: staging, step: step}
	if err := r.visit(root, false); err != nil || len(r.renamed) == 0 {
		return err
	}
	// The copies must be on disk before the way to their originals is cut.
	if err := r.top.SyncFilesystem(); err != nil {
		return err
	}
	for _, name := range r.renamed {
		if err := r.seal(name); err != nil {
			return err
		}
	}
	return nil
}

type resolver struct {
	copier
	top     *beneath.Dir
	staging *beneath.Dir
	step    func()
	// renamed lists the directories with a redirect, children first.
	renamed []string
}

// visit walks a directory whose first part is the top layer's.
func (r *resolver) visit(dir mergedDir, insideRenamed bool) error {
	own := dir.parts[0]
	_, renamed, err := own.handle.Xattr(r.marks.redirect())
	if err != nil {
		return err
	}
	before, err := own.handle.Stat(".")
	if err != nil {
		return err
	}
	insideRenamed = insideRenamed || renamed
	parts := dir.parts[:1]
	if insideRenamed {
		parts = dir.parts
	}
	names, err := namesIn(parts)
	if err != nil {
		return err
	}
	for _, name := range names {
		if err := r.visitEntry(dir, name, insideRenamed); err != nil {
			return err
		}
	}
	if renamed {
		r.renamed = append(r.renamed, own.path)
	}
	if insideRenamed {
		return copyTimes(before, own.handle, ".")
	}
	return nil
}

func (r *resolver) visitEntry(dir mergedDir, name string, insideRenamed bool) error {
	r.step()
	entry, err := dir.lookup(name)
	if entry == nil {
		return err
	}
	if entry.Root != r.top {
		if err := r.copyUp(entry, dir.parts[0].handle, name); err != nil {
			return err
		}
	}
	if !entry.IsDir() {
		return nil
	}
	child, err := dir.open(name)
	if err != nil {
		return err
	}
	defer child.close()
	return r.visit(child, insideRenamed)
}

func (r *resolver) copyUp(entry *beneath.Entry, into *beneath.Dir, name string) error {
	err := RemoveAll(r.staging.Handle() + "/" + stagedName)
	if err != nil {
		return err
	}
	if entry.IsDir() {
		if err = r.staging.Wrap("create", stagedName, unix.Mkdirat(r.staging.FD(), stagedName, 0o700)); err == nil {
			err = r.copyAttributes(entry, r.staging, stagedName)
		}
	} else {
		err = r.copyFile(entry, r.staging, stagedName)
	}
	if err != nil {
		return err
	}
	return into.Wrap("create", name, unix.Renameat(r.staging.FD(), stagedName, into.FD(), name))
}

func (r *resolver) seal(name string) error {
	dir, err := r.top.Sub(name)
	if err != nil {
		return err
	}
	defer dir.Close()
	if err := dir.SetXattr(r.marks.opaque(), "y"); err != nil {
		return err
	}
	if err := unix.Fremovexattr(dir.FD(), r.marks.redirect()); !errors.Is(err, unix.ENODATA) {
		return dir.Wrap("remove the redirect of", ".", err)
	}
	return nil
}
