package bench

import (
	"debug/buildinfo"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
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
	// As by default, the state is in memory.
	root, err := os.MkdirTemp("/run", "bench")
	rig.Must(b, errors.Join(err, hideUnifiedCgroups()))
	flags = append(flags, "--root", root)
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

// laterRunc is the release of runc that agentrun is built on. Beside the
// baseline, it shows how much of the gain is that release's own.
var laterRunc = sync.OnceValue(func() string {
	built, err := buildinfo.ReadFile(rig.Binary())
	if err != nil {
		panic(err)
	}
	return built.Deps[slices.IndexFunc(built.Deps, func(m *debug.Module) bool { return m.Path == "github.com/opencontainers/runc" })].Version
})

func runc(b *testing.B, version string) peer {
	rig.Require(b, rig.CachedRunc(version))
	return newPeer(b, "runc "+strings.TrimPrefix(version, "v"), freshCopy(b, rig.CachedRunc(version)))
}

// agentrun is a runtime from rig.NewRuntime, as a peer.
func agentrun(b *testing.B, runtime *rig.Runtime) peer {
	// The peer's --root comes last, and so replaces the runtime's.
	return newPeer(b, "agentrun", freshCopy(b, runtime.Binary), runtime.Command().Args[1:]...)
}

// freshCopy puts the large programs on an equal footing. How one's pages came
// into the page cache changes its start-up by some milliseconds.
func freshCopy(b *testing.B, binary string) string {
	copied := filepath.Join(rig.TempDir(b), filepath.Base(binary))
	rig.Do(b, "cp", binary, copied).OK()
	return copied
}

// runtimes returns the baseline, agentrun with its default policy, the later
// runc, and then crun and runsc where they are installed and work.
func runtimes(b *testing.B) []peer {
	b.Helper()
	all := []peer{runc(b, rig.RuncVersion), agentrun(b, rig.NewRuntime(b)), runc(b, laterRunc())}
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
