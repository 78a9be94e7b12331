package bench

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/agentrun/agentrun/tests/rig"
)

const (
	crunVersion   = "1.27"
	dockerProfile = "../../seccomp/testdata/docker.json"
)

func fetchCrun() error {
	if _, err := exec.LookPath("micromamba"); err != nil {
		return nil // the one on the PATH will do, if there is one
	}
	// A conda environment can't be moved, so the cached item is only a link to it.
	return rig.FillCache("crun-"+crunVersion, func(link string) error {
		prefix := rig.CachePath("crun-" + crunVersion + ".env")
		output, err := exec.Command("micromamba", "create", "--yes", "--quiet", "--prefix", prefix,
			"--override-channels", "--channel", "conda-forge", "crun="+crunVersion).CombinedOutput()
		if err != nil {
			return fmt.Errorf("%w: %s", err, output)
		}
		return os.Symlink(filepath.Join(prefix, "bin/crun"), link)
	})
}

// peer is an OCI runtime with a state folder of its own.
type peer struct {
	name    string
	command func(args ...string) *exec.Cmd
}

func newPeer(b *testing.B, name, binary string, flags ...string) peer {
	b.Helper()
	flags = append(flags, "--root", rig.TempDir(b))
	rig.Must(b, hideUnifiedCgroups())
	return peer{name, func(args ...string) *exec.Cmd { return exec.Command(binary, slices.Concat(flags, args)...) }}
}

// hideUnifiedCgroups makes a hybrid layout, which crun refuses, plain version 1
// for every runtime in the world.
var hideUnifiedCgroups = sync.OnceValue(func() error {
	if err := unix.Unmount("/sys/fs/cgroup/unified", 0); !errors.Is(err, unix.ENOENT) && !errors.Is(err, unix.EINVAL) {
		return err
	}
	return nil
})

// runcPath is known once a benchmark has asked for runc.
var runcPath string

// runc is the baseline.
func runc(b *testing.B) peer {
	runcPath = rig.Runc(b)
	return newPeer(b, "runc", runcPath)
}

// agentrun is a runtime from rig.NewRuntime, as a peer.
func agentrun(b *testing.B, runtime *rig.Runtime) peer {
	rig.Must(b, hideUnifiedCgroups())
	return peer{"agentrun", runtime.Command}
}

// runtimes returns runc, agentrun with its default policy, and then crun and
// runsc where they are installed and work.
func runtimes(b *testing.B) []peer {
	b.Helper()
	all := []peer{runc(b), agentrun(b, rig.NewRuntime(b))}
	for _, optional := range []peer{newPeer(b, "crun", crunPath()), newPeer(b, "runsc", "runsc", "--network=none")} {
		if _, err := timeCommand(optional.launch("run", dockerBundle(b, "/bin/true"))()); err != nil {
			b.Logf("leaving out %s: %v", optional.name, err)
			continue
		}
		all = append(all, optional)
	}
	return all
}

func crunPath() string {
	if path, err := exec.LookPath(rig.CachePath("crun-" + crunVersion)); err == nil {
		return path
	}
	return "crun"
}

// dockerBundle returns a busybox bundle with Docker's seccomp profile.
func dockerBundle(b *testing.B, args ...string) *rig.Bundle {
	return withDockerProfile(b, rig.NewBundle(b, args...))
}

func withDockerProfile(b *testing.B, bundle *rig.Bundle) *rig.Bundle {
	rig.Must(b, json.Unmarshal([]byte(rig.ReadFile(b, dockerProfile)), &bundle.Spec.Linux.Seccomp))
	return bundle
}

var containers atomic.Int64

func newID() string { return fmt.Sprintf("bench-%06d", containers.Add(1)) }

// launch saves a bundle, and returns a maker of commands that launch it, each
// with a new ID. They share a cgroup, so only one may run at a time.
func (p peer) launch(verb string, bundle *rig.Bundle, flags ...string) func() *exec.Cmd {
	args := append([]string{verb, "--bundle", bundle.Save()}, flags...)
	return func() *exec.Cmd { return p.command(append(slices.Clip(args), newID())...) }
}

// start runs a bundle detached until the benchmark ends, and returns its ID.
func (p peer) start(b *testing.B, bundle *rig.Bundle) string {
	b.Helper()
	id := newID()
	milliseconds(b, p.command("run", "--detach", "--bundle", bundle.Save(), id))
	b.Cleanup(func() { milliseconds(b, p.command("delete", "--force", id)) })
	return id
}
