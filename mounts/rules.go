package mounts

import (
	"fmt"
	"slices"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/agentrun/agentrun/internal/pathname"
)

// each calls visit for every file that a rule's patterns lead to.
func (e *expansion) each(patterns []string, effect Effect, rule string, visit func(pattern, name string, file found) error) error {
	for _, pattern := range patterns {
		names, err := e.glob(pattern, effect, rule)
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

// glob also looks into the spec's mounts that the image has moved with a
// symlink. A folder that can't be searched may hold a match that the sandbox
// could still open by name, so a restriction applies to all of it.
func (e *expansion) glob(pattern string, effect Effect, rule string) ([]string, error) {
	matches, unreadable, err := e.files.glob(pattern, func(link string) bool {
		return slices.ContainsFunc(e.places, func(at place) bool { return pathname.Within(at.Destination, link) })
	})
	for _, dir := range unreadable {
		if folder, err := e.files.resolve(dir); err == nil && slices.Contains([]Effect{ReadOnly, Masked, DeniedProgram}, effect) {
			e.apply(folder, effect, rule, "it can't be searched for "+pattern)
		}
	}
	return matches, err
}

// restrictMoved keeps the image from taking a mount out from under a rule for
// a folder above it, by making its destination a symlink.
func (e *expansion) restrictMoved(patterns []string, effect Effect, rule string) {
	for _, at := range e.places {
		if at.point != at.Destination && coveredByAny(patterns, at.Destination) {
			e.apply(found{path: at.point, node: at.top}, effect, rule, "it is the mount for "+at.Destination)
		}
	}
}

func (e *expansion) restrict(patterns []string, effect Effect, rule string) error {
	e.restrictMoved(patterns, effect, rule)
	return e.each(patterns, effect, rule, func(pattern, name string, file found) error {
		e.pinLinks(file)
		if file.path == "/" && effect == Masked || isGlob(pattern) && e.leadsAstray(file) {
			e.note(name, "skipped", rule, "it is a symlink to "+file.path+", which the rule wasn't meant for")
			return nil
		}
		e.apply(file, effect, rule, reasonFor(pattern, name, file))
		return nil
	})
}

// leadsAstray recognises a link that an agent may have left in a bind mount to
// turn a pattern against the next sandbox: one to the system's folders or
// devices, or to a folder above itself.
func (e *expansion) leadsAstray(file found) bool {
	isBound := func(name string) bool { at := e.placeOf(name); return at != nil && at.bind != nil }
	return slices.ContainsFunc(file.links, func(link found) bool {
		return isBound(link.path) && (pathname.Within(link.path, file.path) || !isBound(file.path) && (file.isDir() || e.placeOf(file.path) != nil))
	})
}

// grant spares paths from a blanket rule. Unlike a restriction, it must not go
// wherever a symlink says, or the image could choose what is spared.
func (e *expansion) grant(patterns []string, effect Effect, rule string) error {
	err := e.each(patterns, effect, rule, func(pattern, name string, file found) error {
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
			e.add(at.point, at.top, effect)
		}
	}
	return err
}

func (e *expansion) expandTmpfs(cover func(Target) error) error {
	const rule = "filesystem.tmpfs"
	err := e.each(e.Policy.Filesystem.Tmpfs, Tmpfs, rule, func(pattern, name string, file found) error {
		switch at := e.placeOf(file.path); {
		case !file.isDir() && isGlob(pattern):
		case !file.isDir():
			return e.Policy.Refuse("a tmpfs at "+name+", which is not a folder", "name a folder in "+rule)
		case file.path == "/" || file.path == "/dev" || isKernelPath(file.path):
			return e.Policy.Refuse(fmt.Sprintf("a tmpfs at %s, which is %s in this container", name, file.path), "remove it from "+rule)
		case at != nil && at.point == file.path && at.Type == "tmpfs" && !IsBind(at.Mount):
			e.note(file.path, "skipped", rule, "the caller mounts a tmpfs there already")
		case slices.ContainsFunc(e.Targets, func(outer Target) bool { return pathname.Within(file.path, outer.Path) }):
		default:
			e.Targets = slices.DeleteFunc(e.Targets, func(inner Target) bool { return pathname.Within(inner.Path, file.path) })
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
		first := slices.IndexFunc(e.places, func(at place) bool { return pathname.Within(at.point, target.Path) })
		if first < 0 {
			first = len(e.places)
		}
		e.places = slices.Insert(e.places, first, place{Mount: specs.Mount{Destination: target.Path, Type: "tmpfs"}, point: target.Path})
	}
	// The other rules find a mount by its destination, so the way there must survive.
	for _, at := range e.places {
		if now, _ := e.files.resolve(at.Destination); now.path != at.point {
			return e.Policy.Refuse(fmt.Sprintf("a tmpfs that hides a symlink from %s to %s", at.Destination, at.point), "mount at "+at.point+" instead")
		}
	}
	return nil
}
