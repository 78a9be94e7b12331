package libsandbox

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"github.com/agentrun/agentrun/internal/pathname"
	"github.com/agentrun/agentrun/mounts"
	"github.com/agentrun/agentrun/policy"
	"github.com/agentrun/agentrun/session"
)

const (
	sessionAnnotation = "io.agentrun.session"
	resumeAnnotation  = "io.agentrun.resume"
)

func (sessionControl) plan(p *Plan) error {
	resume, err := p.resumes()
	if err != nil {
		return err
	}
	if named := p.chosenSession() != ""; named || usesSession(p.Policy) {
		if err := session.CheckName(p.sessionName()); err != nil {
			return fmt.Errorf("%w; choose another with --session", err)
		}
	}
	switch {
	case !usesSession(p.Policy) && resume:
		return p.Policy.Refuse("to resume a session", "it has no filesystem.overlay or filesystem.copy")
	case !usesSession(p.Policy), p.pod.isPause():
		return nil
	case os.Geteuid() != 0:
		return p.Policy.Refuse("a session to an ordinary user, who can't mount an overlay",
			"use rootless Podman or Docker, or run agentrun under `unshare --user --map-root-user --mount`")
	}
	if err := p.checkSessionPaths(); err != nil {
		return err
	}
	directories := sessionDirectories(p.Policy, p.paths.Rootfs, p.paths.Binds)
	for _, directory := range directories {
		if err := p.checkBase(directory); err != nil {
			return err
		}
		p.noteDirectory(directory, directories)
	}
	return nil
}

func (p *Plan) chosenSession() string {
	return cmp.Or(p.request.Session, p.Spec.Annotations[sessionAnnotation])
}

func (p *Plan) sessionName() string { return cmp.Or(p.chosenSession(), p.podName(), p.request.ID) }

// podName identifies the container's pod, if it has one.
func (p *Plan) podName() string {
	if p.pod == nil {
		return ""
	}
	return cmp.Or(p.pod.UID, p.pod.SandboxID)
}

func (p *Plan) resumes() (bool, error) {
	value, annotated := p.Spec.Annotations[resumeAnnotation]
	if !annotated {
		return p.request.Resume, nil
	}
	resume, err := strconv.ParseBool(value)
	if err != nil {
		return false, fmt.Errorf("the annotation %s is %q: use true or false", resumeAnnotation, value)
	}
	return resume || p.request.Resume, nil
}

func namesMount(pattern, destination string) bool {
	return pattern == destination || destination != "/" && doublestar.MatchUnvalidated(pattern, destination)
}

// sessionDirectories returns the mounts that a policy puts in a session.
func sessionDirectories(p *policy.Policy, rootfs string, binds []mounts.Bind) []session.Directory {
	var directories []session.Directory
	for _, bind := range slices.Concat([]mounts.Bind{{Destination: "/", Source: rootfs}}, binds) {
		named := func(pattern string) bool { return namesMount(pattern, bind.Destination) }
		if copied := slices.ContainsFunc(p.Filesystem.Copy, named); copied || slices.ContainsFunc(p.Filesystem.Overlay, named) {
			directories = append(directories, session.Directory{Path: bind.Destination, Base: bind.Source, Copy: copied})
		}
	}
	return directories
}

// checkSessionPaths makes sure that a mistyped -v can't expose the real directory.
func (p *Plan) checkSessionPaths() error {
	for _, pattern := range slices.Concat(p.Policy.Filesystem.Overlay, p.Policy.Filesystem.Copy) {
		if pattern == "/" {
			if err := p.checkRootSession(); err != nil {
				return err
			}
		} else if !slices.ContainsFunc(p.paths.Binds, func(bind mounts.Bind) bool { return namesMount(pattern, bind.Destination) }) {
			return p.Policy.Refuse("a container with no bind mount at "+pattern,
				"mount a directory there, or take the path out of filesystem.overlay and filesystem.copy")
		}
	}
	return nil
}

func (p *Plan) checkRootSession() error {
	// An engine makes the rootfs for one container, and names its own files for that.
	root := p.host.table.holding(p.paths.Rootfs)
	fromImage := root != nil && root.Mountpoint == p.paths.Rootfs && strings.Contains(root.FSType, "overlay")
	if p.pod != nil || fromImage || slices.ContainsFunc(p.paths.Binds, func(bind mounts.Bind) bool {
		return bind.Destination == "/etc/hostname" && strings.Contains(bind.Source, "containers/"+p.request.ID+"/")
	}) {
		return p.Policy.Refuse("a session on an engine's rootfs, which goes with its container",
			`keep "/" in filesystem.overlay and filesystem.copy for bare bundles`)
	}
	if _, ownsUsers := namespacePath(p.Spec, specs.UserNamespace); ownsUsers && !p.host.inUserNamespace {
		return p.Policy.Refuse(`a session on "/" in a user namespace, whose root can't enter the data folder`,
			"put the session on a bind mount")
	}
	return nil
}

// checkBase makes sure that the session is the only way to write a directory.
func (p *Plan) checkBase(directory session.Directory) error {
	for _, source := range p.host.mounts.Sources {
		if source.Path == directory.Base && source.Type != unix.S_IFDIR {
			return p.Policy.Refuse("a session on the single file at "+directory.Path, "mount its directory instead")
		}
	}
	if inside := p.host.table.below(directory.Base); len(inside) > 0 {
		return p.Policy.Refuse(fmt.Sprintf("a session on %s, which has a mount at %s", directory.Base, inside[0]),
			"a session can't show that; unmount it, or use a directory without one")
	}
	others := slices.Concat([]specs.Mount{{Destination: "/", Source: p.paths.Rootfs, Options: []string{"rbind"}}}, p.Spec.Mounts)
	for _, other := range others {
		if mounts.IsBind(other) && p.canWrite(other, directory.Base) {
			return p.Policy.Refuse(fmt.Sprintf("the mount of %s at %s, through which the sandbox could write the real %s", other.Source, other.Destination, directory.Base),
				"make it read-only, or add it to filesystem.overlay")
		}
	}
	return nil
}

func (p *Plan) canWrite(mount specs.Mount, base string) bool {
	if slices.ContainsFunc(sessionDirectories(p.Policy, p.paths.Rootfs, p.paths.Binds), isAt(mount.Destination)) {
		return false
	}
	readOnly := mount.Destination == "/" && p.Spec.Root.Readonly ||
		slices.ContainsFunc(p.paths.Binds, func(bind mounts.Bind) bool { return bind.Destination == mount.Destination && bind.ReadOnly })
	// "ro" doesn't reach the mounts below a source.
	sealedBelow := !slices.Contains(mount.Options, "rbind") || readOnly && slices.Contains(mount.Options, "rro")
	return !readOnly && p.host.table.overlaps(mount.Source, base) || !sealedBelow && p.host.table.leadsTo(mount.Source, base)
}

func isAt(destination string) func(session.Directory) bool {
	return func(directory session.Directory) bool { return directory.Path == destination }
}

func (p *Plan) noteDirectory(directory session.Directory, all []session.Directory) {
	change := policy.Change{
		Subject: directory.Path, Action: "overlaid", Rule: "filesystem.overlay",
		Reason: fmt.Sprintf("writes go to session %q, and reach %s only by `session apply`", p.sessionName(), directory.Base),
	}
	if directory.Copy {
		change.Action, change.Rule = "copied", "filesystem.copy"
	}
	p.note(change)
	for _, bind := range p.paths.Binds {
		if !bind.ReadOnly && pathname.Within(bind.Destination, directory.Path) && !slices.ContainsFunc(all, isAt(bind.Destination)) {
			p.note(policy.Change{
				Subject: bind.Destination, Action: "not in the session", Rule: change.Rule,
				Reason: "it is a mount of its own, so writes there go straight to " + bind.Source,
			})
		}
	}
}
