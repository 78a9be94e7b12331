package rig

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
)

const (
	containerdVersion = "v2.4.2"
	crictlVersion     = "v1.37.0"
	cniPlugins        = "/usr/lib/cni"
	// Optimising the two would add far more time than it saves in the tests.
	unoptimised = "-gcflags=all=-N -l -dwarf=false"
)

// FetchContainerd builds containerd 2, unless it is cached. Pass it to Main.
func FetchContainerd() error {
	const commands = "github.com/containerd/containerd/v2/cmd/"
	return goInstall("containerd-"+containerdVersion, "CGO_ENABLED=0", unoptimised, "-tags=no_btrfs,no_devmapper,no_zfs,no_dynamic_plugins,no_tracing",
		commands+"containerd@"+containerdVersion, commands+"containerd-shim-runc-v2@"+containerdVersion)
}

// FetchCrictl does the same for crictl.
func FetchCrictl() error {
	return goInstall("crictl-"+crictlVersion, "CGO_ENABLED=0", unoptimised, "sigs.k8s.io/cri-tools/cmd/crictl@"+crictlVersion)
}

// Containerd is one of the world's two containerd daemons. Beside runc, it has
// the handlers that `agentrun setup containerd` gives it. Like a real one, it
// has agentrun use the default folders.
type Containerd struct {
	Name, Program string
	// Config is the daemon's file, and Socket its address.
	Config, Socket string

	template, subnet string
	start            func() error
	daemon           *daemon
}

var containerds = sync.OnceValue(func() [2]*Containerd {
	both := [2]*Containerd{
		{Name: "containerd1", Program: "containerd", template: containerdConfigV2, subnet: "203.0.113.0/25"},
		{Name: "containerd", Program: CachePath("containerd-" + containerdVersion + "/containerd"), template: containerdConfigV3, subnet: "203.0.113.128/25"},
	}
	for _, c := range both {
		c.Config, c.Socket = "/etc/"+c.Name+"/config.toml", "/run/"+c.Name+"/containerd.sock"
		c.start = sync.OnceValue(c.firstStart)
	}
	return both
})

// Containerd1 returns the distribution's containerd, with version 2 of the
// configuration. It is 1.6 on Debian 12.
func Containerd1(t testing.TB) *Containerd { t.Helper(); return containerds()[0].ready(t) }

// Containerd2 returns containerd 2, with version 3 of the configuration. See FetchContainerd.
func Containerd2(t testing.TB) *Containerd { t.Helper(); return containerds()[1].ready(t) }

func (c *Containerd) ready(t testing.TB) *Containerd {
	t.Helper()
	Require(t, c.Program, "ctr", "runc", "busybox", cniPlugins+"/bridge")
	Must(t, c.start())
	return c
}

// Neither file names a runtime, as on a new node.
const (
	containerdConfigV2 = `version = 2
root = "/var/lib/%[1]s"
state = "/run/%[1]s"
grpc.address = "/run/%[1]s/containerd.sock"

[plugins."io.containerd.grpc.v1.cri"]
  sandbox_image = %[2]q
  restrict_oom_score_adj = true
  disable_apparmor = true
  [plugins."io.containerd.grpc.v1.cri".cni]
    bin_dir = %[3]q
    conf_dir = "/etc/%[1]s/cni"
`
	containerdConfigV3 = `version = 3
root = "/var/lib/%[1]s"
state = "/run/%[1]s"
grpc.address = "/run/%[1]s/containerd.sock"

[plugins."io.containerd.cri.v1.images".pinned_images]
  sandbox = %[2]q

[plugins."io.containerd.cri.v1.runtime"]
  restrict_oom_score_adj = true
  disable_apparmor = true
  [plugins."io.containerd.cri.v1.runtime".cni]
    bin_dirs = [%[3]q]
    conf_dir = "/etc/%[1]s/cni"
`
)

// setupMutex keeps two engines' set-ups from making the same links at once.
var setupMutex sync.Mutex

func (c *Containerd) firstStart() error {
	err := errors.Join(
		mountDisk("/var/lib/"+c.Name),
		writeJSON("/etc/"+c.Name+"/cni/bridge.conflist", c.network()),
		writeJSON(c.crictlConfig(), Object{"runtime-endpoint": "unix://" + c.Socket, "image-endpoint": "unix://" + c.Socket, "timeout": 120}),
		replaceFile(c.Config, fmt.Sprintf(c.template, c.Name, pauseImage, cniPlugins)),
	)
	if err != nil {
		return err
	}
	setupMutex.Lock()
	_, err = output(exec.Command(Binary(), "setup", "containerd", "--config", c.Config, "--write"))
	setupMutex.Unlock()
	if err != nil {
		return err
	}
	if err := c.launch(); err != nil {
		return err
	}
	archive, err := imageArchive()
	if err != nil {
		return err
	}
	return c.Import(archive)
}

func (c *Containerd) crictlConfig() string { return "/etc/" + c.Name + "/crictl.yaml" }

func (c *Containerd) network() map[string]any {
	return map[string]any{"cniVersion": "0.4.0", "name": c.Name, "plugins": []map[string]any{{
		"type": "bridge", "bridge": c.Name, "isDefaultGateway": true,
		"ipam": map[string]any{"type": "host-local", "subnet": c.subnet},
	}}}
}

func (c *Containerd) launch() (err error) {
	cmd := exec.Command(c.Program, "--config", c.Config)
	// Each daemon must find the shim that was built with it.
	cmd.Env = []string{"PATH=" + filepath.Dir(cmd.Path) + ":" + os.Getenv("PATH")}
	c.daemon, err = startDaemon(cmd, func() bool {
		_, err := os.Stat(c.Socket) // Without it, ctr waits.
		return err == nil && c.ctr("version").Run() == nil
	})
	return err
}

// Restart stops the daemon and starts it again. Containers run on.
func (c *Containerd) Restart() error {
	c.daemon.stop()
	return c.launch()
}

// Import loads the images in an archive.
func (c *Containerd) Import(archive string) error {
	_, err := output(c.ctr("images", "import", archive))
	return err
}

func (c *Containerd) ctr(args ...string) *exec.Cmd {
	return exec.Command("ctr", append([]string{"--address", c.Socket, "--namespace", "k8s.io"}, args...)...)
}

// InstallPolicy puts a policy with this content in the default folder, and returns its new name.
func InstallPolicy(t testing.TB, yaml string) string {
	t.Helper()
	Require(t)
	name := uniqueName("policy")
	// It gets its name when it is whole, since a set-up reads every policy there.
	draft := WriteFile(t, "/etc/agentrun/policies/"+name, yaml)
	Must(t, os.Rename(draft, draft+".yaml"))
	return name
}
