package mounts

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"github.com/agentrun/agentrun/internal/pathname"
)

// table lists the mounts that can be reached in a container.
type table []*mountinfo.Info

// readTable reads the calling thread's mounts, through the host's /proc.
func readTable(proc *os.File) (table, error) {
	fd, err := unix.Openat(int(proc.Fd()), "thread-self/mountinfo", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, fmt.Errorf("open the container's mount table: %w", err)
	}
	file := os.NewFile(uintptr(fd), "mountinfo")
	defer file.Close()
	all, err := mountinfo.GetMountsFromReader(file, nil)
	if err != nil {
		return nil, fmt.Errorf("read the container's mount table: %w", err)
	}
	return reachable(all), nil
}

// reachable leaves out the mounts that others cover, and puts parents first.
func reachable(all []*mountinfo.Info) table {
	children := map[int][]*mountinfo.Info{}
	known := map[int]bool{}
	for _, mount := range all {
		known[mount.ID] = true
		children[mount.Parent] = append(children[mount.Parent], mount)
	}
	var visible table
	var visit func(*mountinfo.Info)
	visit = func(mount *mountinfo.Info) {
		points := map[string]bool{}
		for _, child := range children[mount.ID] {
			points[child.Mountpoint] = true
		}
		if !points[mount.Mountpoint] {
			visible = append(visible, mount)
		}
		for _, child := range children[mount.ID] {
			if child != mount && !slices.ContainsFunc(parentsOf(child.Mountpoint), func(dir string) bool { return points[dir] }) {
				visit(child)
			}
		}
	}
	for _, mount := range all {
		if !known[mount.Parent] || mount.Parent == mount.ID {
			visit(mount)
		}
	}
	return visible
}

// parentsOf returns the folders above a path, from the root down.
func parentsOf(name string) []string {
	var parents []string
	for i := range len(name) - 1 {
		if name[i] == '/' {
			parents = append(parents, name[:max(i, 1)])
		}
	}
	return parents
}

// holding returns the mount that a path lies in.
func (t table) holding(name string) *mountinfo.Info {
	for _, mount := range slices.Backward(t) {
		if pathname.Within(name, mount.Mountpoint) {
			return mount
		}
	}
	return t[0]
}

// hasOwn reports whether the mount at a point is one of sealing's own.
func (t table) hasOwn(point, source string) bool {
	mount := t.holding(point)
	return mount.Mountpoint == point && mount.FSType == "tmpfs" && mount.Source == source
}

// aliasesOfTree is aliases for a path and for the mounts below it.
func (t table) aliasesOfTree(name string) []string {
	aliases := t.aliases(name)
	for _, mount := range t {
		// Masks in /proc and /sys are /dev/null, which no rule for them means.
		if mount.Mountpoint != name && pathname.Within(mount.Mountpoint, name) && !isKernelPath(mount.Mountpoint) {
			aliases = append(aliases, t.aliases(mount.Mountpoint)...)
		}
	}
	return slices.DeleteFunc(aliases, func(alias string) bool { return pathname.Within(alias, name) })
}

// aliases returns the other paths that lead to a path's files, as when one host
// folder is mounted twice, or inside another.
func (t table) aliases(name string) []string {
	home := t.holding(name)
	if home.Source == maskSource {
		return nil
	}
	inFilesystem := rebase(name, home.Mountpoint, home.Root)
	var aliases []string
	for _, other := range t {
		if other == home || other.Major != home.Major || other.Minor != home.Minor {
			continue
		}
		alias := other.Mountpoint
		if pathname.Within(inFilesystem, other.Root) {
			alias = rebase(inFilesystem, other.Root, other.Mountpoint)
		} else if !pathname.Within(other.Root, inFilesystem) {
			continue
		}
		if t.holding(alias) == other {
			aliases = append(aliases, alias)
		}
	}
	return aliases
}

// attributesOf returns the restrictions that a mount has.
func attributesOf(mount *mountinfo.Info) (attributes uint64) {
	for option := range strings.SplitSeq(mount.Options, ",") {
		switch option {
		case "ro":
			attributes |= unix.MOUNT_ATTR_RDONLY
		case "nosuid":
			attributes |= unix.MOUNT_ATTR_NOSUID
		case "nodev":
			attributes |= unix.MOUNT_ATTR_NODEV
		case "noexec":
			attributes |= unix.MOUNT_ATTR_NOEXEC
		}
	}
	return attributes
}
