package libsandbox

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/moby/sys/mountinfo"

	"github.com/agentrun/agentrun/internal/pathname"
	"github.com/agentrun/agentrun/policy"
)

// hostMounts is the runtime's mount table. It shows when two paths on the host
// lead to the same files.
type hostMounts []*mountinfo.Info

func usesSession(p *policy.Policy) bool { return len(p.Filesystem.Overlay)+len(p.Filesystem.Copy) > 0 }

// observeHostMounts reads the table, if the policy has a use for it.
func observeHostMounts(p *policy.Policy) (hostMounts, error) {
	if !usesSession(p) {
		return nil, nil
	}
	return readHostMounts()
}

func readHostMounts() (hostMounts, error) {
	table, err := mountinfo.GetMounts(nil)
	if err != nil {
		return nil, fmt.Errorf("read the host's mounts: %w", err)
	}
	return table, nil
}

// holding returns the mount that a path lies in, or nil in a chroot that shows none.
func (t hostMounts) holding(name string) *mountinfo.Info {
	var deepest *mountinfo.Info
	for _, mount := range t {
		if pathname.Within(name, mount.Mountpoint) && (deepest == nil || len(mount.Mountpoint) >= len(deepest.Mountpoint)) {
			deepest = mount
		}
	}
	return deepest
}

// below returns the mount points inside a directory.
func (t hostMounts) below(dir string) []string {
	var points []string
	for _, mount := range t {
		if mount.Mountpoint != dir && pathname.Within(mount.Mountpoint, dir) {
			points = append(points, mount.Mountpoint)
		}
	}
	return points
}

// locate returns a path that is the same for every bind mount of a file.
func (t hostMounts) locate(name string) string {
	mount := t.holding(name)
	if mount == nil {
		return name
	}
	return path.Join(fmt.Sprintf("/%d:%d", mount.Major, mount.Minor), mount.Root, strings.TrimPrefix(name, mount.Mountpoint))
}

// overlaps reports whether one path is the other, or is inside it.
func (t hostMounts) overlaps(a, b string) bool {
	a, b = t.locate(a), t.locate(b)
	return pathname.Within(a, b) || pathname.Within(b, a)
}

// leadsTo reports whether a mount below dir overlaps base.
func (t hostMounts) leadsTo(dir, base string) bool {
	return slices.ContainsFunc(t.below(dir), func(point string) bool { return t.overlaps(point, base) })
}
