package rig

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	"golang.org/x/sys/unix"
)

// Podman is one test's use of the world's Podman, as root or as the ordinary
// user. It has BusyboxImage, and the runtimes that `agentrun setup podman` gives it.
type Podman struct {
	Rootless bool

	t     testing.TB
	label string
	flags []string
}

// NewPodman returns root's Podman. The containers that it runs are removed when the test ends.
func NewPodman(t testing.TB) *Podman {
	t.Helper()
	Require(t, "podman", "runc", "busybox")
	Must(t, prepareRootPodman())
	return newPodman(t, false)
}

// NewRootlessPodman is NewPodman for the ordinary user.
func NewRootlessPodman(t testing.TB) *Podman {
	t.Helper()
	Require(t, "podman", "runc", "busybox", "newuidmap", "slirp4netns")
	Must(t, prepareRootlessPodman())
	return newPodman(t, true)
}

func newPodman(t testing.TB, rootless bool) *Podman {
	p := &Podman{Rootless: rootless, t: t, label: uniqueName("test"), flags: []string{"--runtime", "agentrun"}}
	t.Cleanup(func() {
		if ids := p.Do("ps", "--all", "--quiet", "--filter", "label="+p.label).OK(); ids != "" {
			p.Do("rm", "--force", "--time", "0", "--depend", "--filter", "label="+p.label).OK()
		}
	})
	return p
}

// WithRuntime returns a client that names another runtime, with more global flags.
func (p *Podman) WithRuntime(name string, flags ...string) *Podman {
	with := *p
	with.flags = append([]string{"--runtime", name}, flags...)
	return &with
}

// WithPolicy returns a client whose containers are pinned, by a runtime flag,
// to a new policy with this content.
func (p *Podman) WithPolicy(yaml string) *Podman {
	p.t.Helper()
	return p.WithRuntime("agentrun", "--runtime-flag", "policy="+p.InstallPolicy(yaml))
}

// InstallPolicy installs a policy for whoever runs this Podman, and returns its name.
func (p *Podman) InstallPolicy(yaml string) string {
	p.t.Helper()
	if p.Rootless {
		return InstallUserPolicy(p.t, yaml)
	}
	return InstallPolicy(p.t, yaml)
}

// Agentrun runs agentrun as whoever runs this Podman.
func (p *Podman) Agentrun(args ...string) Result {
	p.t.Helper()
	if p.Rootless {
		return DoAsUser(p.t, UserBinary(p.t), args...)
	}
	return Do(p.t, Binary(), args...)
}

// Command returns any podman command line. See Spawn.
func (p *Podman) Command(args ...string) *exec.Cmd {
	if args[0] == "run" || args[0] == "create" {
		ours := []string{"--label", p.label, "--pull", "never"}
		if !p.Rootless {
			ours = append(ours, "--cgroup-parent", cgroupOf("podman"))
		}
		args = slices.Concat(args[:1], ours, args[1:])
	} else if args[0] == "pod" && args[1] == "create" && !p.Rootless {
		args = slices.Insert(slices.Clone(args), 2, "--cgroup-parent", cgroupOf("podman"))
	}
	cmd := exec.Command("podman", slices.Concat(p.flags, args)...)
	if p.Rootless {
		return asUser(cmd)
	}
	cmd.Env = []string{"PATH=" + os.Getenv("PATH")}
	return cmd
}

// Do runs any podman command line to its end.
func (p *Podman) Do(args ...string) Result {
	p.t.Helper()
	return Spawn(p.t, p.Command(args...)).Wait()
}

// Run is `podman run --rm ARGS...`.
func (p *Podman) Run(args ...string) Result {
	p.t.Helper()
	return p.Do(append([]string{"run", "--rm"}, args...)...)
}

// Start is `podman run --detach ARGS...`, which must succeed. It returns the container's ID.
func (p *Podman) Start(args ...string) string {
	p.t.Helper()
	return p.Do(append([]string{"run", "--detach"}, args...)...).OK()
}

// Left alone, Podman picks private address ranges, and raises limits, which
// takes a capability that a test machine may lack.
const podmanConfig = `[containers]
default_ulimits = ["nofile=1024:1024", "nproc=4096:4096"]
log_driver = "k8s-file"

[network]
default_subnet = "203.0.113.0/25"
default_rootless_network_cmd = "slirp4netns"

[engine]
cgroup_manager = "cgroupfs"
events_logger = "file"
infra_image = "` + pauseImage + `"
network_cmd_options = ["cidr=203.0.113.128/25", "enable_ipv6=false"]
`

var preparePodman = sync.OnceValue(func() error {
	return errors.Join(
		os.RemoveAll("/etc/cni/net.d"),
		os.RemoveAll("/etc/containers/containers.conf.d"),
		os.MkdirAll("/etc/containers", 0o755),
		replaceFile("/etc/containers/containers.conf", podmanConfig),
		mount("tmpfs", "/dev/shm", "tmpfs", 0, "mode=1777"), // Podman keeps its locks there.
	)
})

var prepareRootPodman = sync.OnceValue(func() error {
	if err := errors.Join(preparePodman(), mountDisk("/var/lib/containers")); err != nil {
		return err
	}
	setupMutex.Lock()
	defer setupMutex.Unlock()
	return provisionPodman(&Podman{}, exec.Command(Binary(), "setup", "podman", "--write"))
})

var prepareRootlessPodman = sync.OnceValue(func() error {
	if err := errors.Join(preparePodman(), installForUser(), mountTunDevice()); err != nil {
		return err
	}
	return provisionPodman(&Podman{Rootless: true}, asUser(exec.Command(userBinary, "setup", "podman", "--write")))
})

func provisionPodman(p *Podman, setup *exec.Cmd) error {
	archive, err := imageArchive()
	if err != nil {
		return err
	}
	if _, err := output(setup); err != nil {
		return err
	}
	_, err = output(p.Command("load", "--input", archive))
	return err
}

// mountTunDevice gives the world a /dev/net/tun with the mode that udev would
// give it, for slirp4netns.
func mountTunDevice() error {
	node := filepath.Join(WorldDir(), "tun")
	if err := errors.Join(unix.Mknod(node, unix.S_IFCHR, int(unix.Mkdev(10, 200))), os.Chmod(node, 0o666)); err != nil {
		return err
	}
	return mount(node, "/dev/net/tun", "", unix.MS_BIND, "")
}
