package mounts

import (
	"fmt"
	"maps"
	"path"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/agentrun/agentrun/internal/hostfiles"
	"github.com/agentrun/agentrun/internal/pathname"
	"github.com/agentrun/agentrun/policy"
)

// guard refuses a bind mount that would hand the sandbox the host.
func (p *planner) guard(bind Bind, source Source) error {
	if p.Pause && !isForPause(bind, source) {
		return p.Policy.Refuse("the bind mount of "+source.Path, "a pod's pause container gets no host mounts")
	}
	if source.IsDevice() {
		if allowed, err := p.planDeviceBind(bind, source); allowed || err != nil {
			return err
		}
	}
	if danger := p.dangerOf(source); danger != "" && !bind.Listed && !isReadOnlySys(bind) {
		return p.Policy.RefuseUnlisted(fmt.Sprintf("the bind mount of %s (%s)", source.Path, danger), "filesystem.host_paths")
	}
	return nil
}

// isForPause accepts the mounts that containerd gives every pause container.
func isForPause(bind Bind, source Source) bool {
	switch bind.Destination {
	case "/etc/resolv.conf":
		return source.Type == unix.S_IFREG && path.Base(source.Given) == "resolv.conf"
	case "/dev/shm":
		return source.Filesystem == unix.TMPFS_MAGIC && path.Base(source.Path) == "shm"
	}
	return isReadOnlySys(bind)
}

// isReadOnlySys is how a rootless container gets its /sys.
func isReadOnlySys(bind Bind) bool {
	return bind.Source == "/sys" && bind.Destination == "/sys" && bind.ReadOnly
}

// isListed goes by the resolved path, since a symlink that the policy names
// could be pointed anywhere. /var/run is always a link to /run.
func (p *planner) isListed(source Source) bool {
	listed := p.Policy.Filesystem.HostPaths
	return matchesAny(listed, source.Path) || pathname.Within(source.Path, "/run") && matchesAny(listed, "/var"+source.Path)
}

// dangerOf says why a source is refused, or returns "" if it isn't.
func (p *planner) dangerOf(source Source) string {
	name := source.Path
	switch parent := path.Dir(name); {
	case source.Type == unix.S_IFDIR && parent == "/home":
		return homeDirectory
	case source.Type == unix.S_IFDIR && (name == "/run/user" || parent == "/run/user"):
		return "a user's sockets"
	case source.Type == unix.S_IFSOCK && (isEngineSocket(name) || isEngineSocket(source.Given)):
		return engineSocket
	case pathname.Within(name, "/dev/shm") && name != "/dev/shm":
	case isKernelPath(name) || pathname.Within(name, "/dev") || isKernelInterface(source.Filesystem):
		return "an interface to the host's kernel"
	}
	for _, store := range hostfiles.CredentialStores {
		if store.Covers(name) || store.Covers(source.Given) {
			return "a credential store: " + store.Reason
		}
	}
	for _, place := range p.host.Sensitive {
		if name == place.Path || place.Inside && pathname.Within(name, place.Path) {
			return place.What
		}
	}
	for _, place := range p.host.Sensitive {
		if pathname.Within(place.Path, name) {
			return fmt.Sprintf("it contains %s, %s", place.Path, place.What)
		}
	}
	return ""
}

// kernelInterfaces are the filesystems through which one steers the kernel.
var kernelInterfaces = []struct {
	name  string
	magic int64
}{
	{"proc", unix.PROC_SUPER_MAGIC}, {"sysfs", unix.SYSFS_MAGIC}, {"cgroup", unix.CGROUP_SUPER_MAGIC},
	{"cgroup2", unix.CGROUP2_SUPER_MAGIC}, {"debugfs", unix.DEBUGFS_MAGIC}, {"tracefs", unix.TRACEFS_MAGIC},
	{"securityfs", unix.SECURITYFS_MAGIC}, {"bpf", unix.BPF_FS_MAGIC}, {"binfmt_misc", unix.BINFMTFS_MAGIC},
	{"efivarfs", unix.EFIVARFS_MAGIC}, {"nsfs", unix.NSFS_MAGIC},
}

func isKernelInterface(magic int64) bool {
	for _, filesystem := range kernelInterfaces {
		if filesystem.magic == magic {
			return true
		}
	}
	return false
}

func isKernelInterfaceNamed(name string) bool {
	for _, filesystem := range kernelInterfaces {
		if filesystem.name == name {
			return true
		}
	}
	return false
}

// checkRoot holds the root filesystem to the same standard as a bind source.
func (p *planner) checkRoot() error {
	root := Source{Given: p.Rootfs, Path: p.Rootfs, Type: unix.S_IFDIR}
	if danger := p.dangerOf(root); danger != "" && !p.isListed(root) {
		return p.Policy.RefuseUnlisted(fmt.Sprintf("%s as a rootfs (%s)", root.Path, danger), "filesystem.host_paths")
	}
	if p.Pause && !p.spec.Root.Readonly {
		// In a pod that shares its pid namespace, the others reach it through /proc/1/root.
		p.spec.Root.Readonly = true
		p.note("/", "read-only", "default.pause", "a pod's pause container has nothing to write")
	}
	return nil
}

// checkTrustedFiles refuses a policy that rests on a file the sandbox could edit.
func (p *planner) checkTrustedFiles() error {
	for _, file := range slices.Sorted(maps.Keys(p.host.Trusted)) {
		if place := p.editablePlace(p.host.Trusted[file]); place != "" {
			return p.Policy.Refuse(
				fmt.Sprintf("to rely on %s, which the sandbox could edit through %s", file, place),
				"keep it elsewhere; `agentrun policy install` copies a policy into the policy folder")
		}
	}
	return nil
}

// Editable reports whether the sandbox could change what a host path leads to.
func (r *Rules) Editable(hostPath string) (bool, error) {
	hops, err := hopsTo(hostPath)
	return r.editablePlace(hops) != "", err
}

func (r *Rules) editablePlace(hops []string) string {
	for _, hop := range hops {
		if pathname.Within(hop, r.Rootfs) {
			return "its rootfs"
		}
		for _, bind := range r.Binds {
			if !r.isReadOnly(bind) && pathname.Within(hop, bind.Source) {
				return "the mount at " + bind.Destination
			}
		}
	}
	return ""
}

// isReadOnly covers the mounts that sealing makes read-only by default too.
func (r *Rules) isReadOnly(bind Bind) bool {
	return bind.ReadOnly || r.Pause || r.pinsResolver(bind.Destination)
}

// pinsResolver is true for the file that names the gate's upstream resolvers.
// Docker keeps edits to it across a restart.
func (r *Rules) pinsResolver(destination string) bool {
	return destination == "/etc/resolv.conf" && r.Policy.Network.Mode != policy.NetworkOpen
}
