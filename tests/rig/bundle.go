package rig

import (
	"encoding/json"
	"path/filepath"
	"slices"
	"testing"

	"github.com/opencontainers/runc/libcontainer/specconv"
	"github.com/opencontainers/runtime-spec/specs-go"
)

// Bundle is an OCI bundle with a writable rootfs of its own.
type Bundle struct {
	Dir, Rootfs string
	// Spec starts as `runc spec` writes it, but with no terminal, a writable
	// root and Docker's capabilities. It is saved at each launch.
	Spec *specs.Spec

	t testing.TB
}

// NewBundle returns a bundle that runs args, with busybox and the probe. With
// no args it sleeps.
func NewBundle(t testing.TB, args ...string) *Bundle {
	t.Helper()
	b := newBundle(t, args)
	Must(t, copyTree(BusyboxRootfs(t), b.Rootfs))
	return b
}

// NewDebianBundle is NewBundle with Debian's development tools. See FetchDebian.
func NewDebianBundle(t testing.TB, args ...string) *Bundle {
	t.Helper()
	b := newBundle(t, args)
	Must(t, mountOverlay(debianRootfs(t), b.Rootfs, TempDir(t)))
	t.Cleanup(func() { Must(t, unmountBelow(b.Rootfs)) })
	Must(t, copyTree(Probe(), filepath.Join(b.Rootfs, "usr/bin/probe")))
	return b
}

// ShellBundle returns a busybox bundle that runs a script.
func ShellBundle(t testing.TB, script string) *Bundle {
	t.Helper()
	return NewBundle(t, "sh", "-c", script)
}

func newBundle(t testing.TB, args []string) *Bundle {
	t.Helper()
	if len(args) == 0 {
		args = []string{"sleep", "3600"}
	}
	spec := specconv.Example()
	spec.Root.Readonly = false
	spec.Process.Terminal = false
	spec.Process.Args = args
	spec.Process.Capabilities = Capabilities(DockerCapabilities()...)
	spec.Annotations = map[string]string{}
	dir := TempDir(t)
	return &Bundle{Dir: dir, Rootfs: filepath.Join(dir, spec.Root.Path), Spec: spec, t: t}
}

// DockerCapabilities are the 14 that Docker grants by default.
func DockerCapabilities() []string {
	return []string{
		"CAP_CHOWN", "CAP_DAC_OVERRIDE", "CAP_FSETID", "CAP_FOWNER", "CAP_MKNOD", "CAP_NET_RAW", "CAP_SETGID",
		"CAP_SETUID", "CAP_SETFCAP", "CAP_SETPCAP", "CAP_NET_BIND_SERVICE", "CAP_SYS_CHROOT", "CAP_KILL", "CAP_AUDIT_WRITE",
	}
}

// Capabilities grants the named capabilities as an engine does.
func Capabilities(names ...string) *specs.LinuxCapabilities {
	return &specs.LinuxCapabilities{Bounding: slices.Clone(names), Effective: slices.Clone(names), Permitted: slices.Clone(names)}
}

// Bind adds a bind mount, writable unless the options say "ro".
func (b *Bundle) Bind(source, destination string, options ...string) *Bundle {
	b.Spec.Mounts = append(b.Spec.Mounts, specs.Mount{
		Type: "bind", Source: source, Destination: destination, Options: append([]string{"rbind"}, options...),
	})
	return b
}

// Join makes the container join the namespace at a path, or have a new one if the path is empty.
func (b *Bundle) Join(kind specs.LinuxNamespaceType, path string) *Bundle {
	b.ShareHost(kind)
	b.Spec.Linux.Namespaces = append(b.Spec.Linux.Namespaces, specs.LinuxNamespace{Type: kind, Path: path})
	return b
}

// ShareHost leaves a namespace out of the spec, so the container has the world's.
func (b *Bundle) ShareHost(kind specs.LinuxNamespaceType) *Bundle {
	b.Spec.Linux.Namespaces = slices.DeleteFunc(b.Spec.Linux.Namespaces, func(ns specs.LinuxNamespace) bool { return ns.Type == kind })
	return b
}

// Save writes config.json and returns the bundle's folder, for a command line
// that the test puts together itself.
func (b *Bundle) Save() string {
	b.t.Helper()
	b.save(cgroupOf(uniqueName("bundle")))
	return b.Dir
}

func (b *Bundle) save(defaultCgroup string) {
	b.t.Helper()
	if linux := b.Spec.Linux; linux != nil && linux.CgroupsPath == "" {
		linux.CgroupsPath = defaultCgroup
		defer func() { linux.CgroupsPath = "" }()
	}
	config, err := json.Marshal(b.Spec)
	Must(b.t, err)
	WriteFile(b.t, filepath.Join(b.Dir, "config.json"), string(config))
}
