package mounts

import (
	"fmt"
	"slices"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/agentrun/agentrun/policy"
)

// expansion turns rules into targets, over one container's files.
type expansion struct {
	*Rules
	Outcome
	spec  *specs.Spec
	files *view
	// places are the spec's mounts, in its order.
	places []place
	seen   map[Target]bool
}

// place is a mount of the spec. A symlink in the image can make it land at a
// point other than its destination, but the policy speaks of the destination.
type place struct {
	specs.Mount
	point string
	// bind is nil unless the mount is one of the caller's bind mounts.
	bind *Bind
}

func (r *Rules) newExpansion(spec *specs.Spec, files *view) (*expansion, error) {
	e := &expansion{Rules: r, spec: spec, files: files, seen: map[Target]bool{}}
	for _, mount := range spec.Mounts {
		point, err := files.resolve(mount.Destination)
		if err != nil {
			return nil, fmt.Errorf("find the mount at %s: %w", mount.Destination, err)
		}
		here := place{Mount: mount, point: point.path}
		if i := slices.IndexFunc(r.Binds, func(bind Bind) bool { return bind.Destination == mount.Destination }); i >= 0 {
			here.bind = &r.Binds[i]
		}
		e.places = append(e.places, here)
	}
	return e, nil
}

// placeOf returns the mount that a path lies in, or nil for the rootfs.
func (e *expansion) placeOf(name string) *place {
	for i := range slices.Backward(e.places) {
		if within(name, e.places[i].point) {
			return &e.places[i]
		}
	}
	return nil
}

// expand calls cover for each tmpfs first, since the other rules must see the
// files as the sandbox will.
func (e *expansion) expand(cover func(Target) error) error {
	if e.Pause {
		return nil
	}
	if err := e.expandTmpfs(cover); err != nil {
		return err
	}
	filesystem, process := e.Policy.Filesystem, e.Policy.Process
	if filesystem.ReadWrite != nil {
		e.note("/", "read-only", "filesystem.read_write", "all is read-only but what the policy lists, tmpfs and what is in /dev")
	}
	if process.AllowExec != nil {
		e.note("/", "noexec", "process.allow_exec", "programs run only from where the policy lists")
	}
	for _, step := range []func() error{
		func() error { return e.grant(filesystem.ReadWrite, Writable, "filesystem.read_write") },
		func() error { return e.grant(process.AllowExec, Executable, "process.allow_exec") },
		func() error { return e.restrict(filesystem.ReadOnly, ReadOnly, "filesystem.read_only") },
		func() error { return e.restrict(filesystem.Masked, Masked, "filesystem.masked") },
		e.denyPrograms,
		e.expandDefaults,
	} {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

func (e *expansion) note(subject, action, rule, reason string) {
	e.Changes = append(e.Changes, policy.Change{Subject: subject, Action: action, Rule: rule, Reason: reason})
}

// add reports whether the target is new.
func (e *expansion) add(name string, file node, effect Effect) bool {
	target := Target{Path: name, Dir: file.isDir(), Effect: effect, id: file.id}
	if e.seen[target] {
		return false
	}
	e.seen[target] = true
	e.Targets = append(e.Targets, target)
	return true
}

func (e *expansion) apply(file found, effect Effect, rule, reason string) {
	if e.add(file.path, file.node, effect) {
		e.note(file.path, string(effect), rule, reason)
	}
}

// pinLinks holds the symlinks on the way to a file, where they are the host's.
// Replacing one would point the host, or the next run's rule, somewhere else.
func (e *expansion) pinLinks(file found) {
	for _, link := range file.links {
		if at := e.placeOf(link); at != nil && at.bind != nil {
			e.add(link, e.files.nodes[link], Pinned)
		}
	}
}

// each calls visit for every file that a rule's patterns lead to.
func (e *expansion) each(patterns []string, rule string, visit func(pattern, name string, file found) error) error {
	for _, pattern := range patterns {
		names, err := e.files.glob(pattern)
		if err != nil {
			return fmt.Errorf("expand %s in %s: %w", pattern, rule, err)
		}
		matched := false
		for _, name := range names {
			file, err := e.files.resolve(name)
			if isMissing(err) {
				continue
			} else if err != nil {
				return fmt.Errorf("expand %s in %s: %w", pattern, rule, err)
			}
			matched = true
			if err := visit(pattern, name, file); err != nil {
				return err
			}
		}
		if !matched {
			e.note(pattern, "skipped", rule, "this container has no such path")
		}
	}
	return nil
}

func reasonFor(pattern, name string, file found) string {
	switch {
	case name != file.path:
		return fmt.Sprintf("%s leads to it", name)
	case pattern != name:
		return "it matches " + pattern
	}
	return "the policy lists it"
}

func (e *expansion) restrict(patterns []string, effect Effect, rule string) error {
	return e.each(patterns, rule, func(pattern, name string, file found) error {
		e.pinLinks(file)
		if file.path == "/" && effect == Masked {
			e.note(name, "skipped", rule, "it leads to /, which can't be masked")
			return nil
		}
		e.apply(file, effect, rule, reasonFor(pattern, name, file))
		return nil
	})
}

// grant spares paths from a blanket rule. Unlike a restriction, it must not go
// wherever a symlink says, or the image could choose what is spared.
func (e *expansion) grant(patterns []string, effect Effect, rule string) error {
	err := e.each(patterns, rule, func(pattern, name string, file found) error {
		at := e.placeOf(file.path)
		direct := at == nil && file.path == name || at != nil && rebase(file.path, at.point, at.Destination) == name
		// /bin is often a link to /usr/bin, and the image chooses its programs anyway.
		if direct || effect == Executable && at == nil {
			e.apply(file, effect, rule, reasonFor(pattern, name, file))
		} else {
			e.note(name, "skipped", rule, fmt.Sprintf("it is a symlink to %s, which the policy would have to list", file.path))
		}
		return nil
	})
	for _, at := range e.places {
		if coveredByAny(patterns, at.Destination) {
			e.add(at.point, e.files.nodes[at.point], effect)
		}
	}
	return err
}

func (e *expansion) expandTmpfs(cover func(Target) error) error {
	const rule = "filesystem.tmpfs"
	err := e.each(e.Policy.Filesystem.Tmpfs, rule, func(pattern, name string, file found) error {
		switch at := e.placeOf(file.path); {
		case !file.isDir() && isGlob(pattern):
		case !file.isDir():
			return e.Policy.Refuse("a tmpfs at "+name+", which is not a folder", "name a folder in "+rule)
		case file.path == "/" || file.path == "/dev" || isKernelPath(file.path):
			return e.Policy.Refuse(fmt.Sprintf("a tmpfs at %s, which is %s in this container", name, file.path), "remove it from "+rule)
		case at != nil && at.point == file.path && at.Type == "tmpfs" && !IsBind(at.Mount):
			e.note(file.path, "skipped", rule, "the caller mounts a tmpfs there already")
		case slices.ContainsFunc(e.Targets, func(outer Target) bool { return within(file.path, outer.Path) }):
		default:
			e.Targets = slices.DeleteFunc(e.Targets, func(inner Target) bool { return within(inner.Path, file.path) })
			e.apply(file, Tmpfs, rule, reasonFor(pattern, name, file))
		}
		return nil
	})
	if err != nil {
		return err
	}
	for _, target := range e.Targets {
		if err := cover(target); err != nil {
			return fmt.Errorf("mount a tmpfs at %s: %w", target.Path, err)
		}
		// It goes below the spec's mounts inside it, and over one at the same point.
		e.places = slices.DeleteFunc(e.places, func(at place) bool { return at.point == target.Path })
		first := slices.IndexFunc(e.places, func(at place) bool { return within(at.point, target.Path) })
		if first < 0 {
			first = len(e.places)
		}
		e.places = slices.Insert(e.places, first, place{Mount: specs.Mount{Destination: target.Path, Type: "tmpfs"}, point: target.Path})
	}
	return nil
}
