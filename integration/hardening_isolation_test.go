package integration

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/agentrun/agentrun/tests/rig"
)

func TestHardeningRefusesTheHostsNamespaces(t *testing.T) {
	t.Parallel()
	for kind, file := range map[specs.LinuxNamespaceType]string{
		specs.PIDNamespace: "pid", specs.IPCNamespace: "ipc", specs.UTSNamespace: "uts", specs.NetworkNamespace: "net",
	} {
		for way, share := range map[string]func(*rig.Bundle){
			"by omission": func(b *rig.Bundle) { b.ShareHost(kind) },
			"by path":     func(b *rig.Bundle) { b.Join(kind, fmt.Sprintf("/proc/%d/ns/%s", os.Getpid(), file)) },
		} {
			t.Run(file+" "+way, func(t *testing.T) {
				b := rig.NewBundle(t)
				b.Spec.Hostname = ""
				share(b)
				checkRefused(t, b, string(kind), "process.host_namespaces")
			})
		}
	}
}

// There is no control: a container in the world's mount namespace would remount the world.
func TestHardeningRefusesTheHostsMountNamespace(t *testing.T) {
	t.Parallel()
	b := rig.NewBundle(t).ShareHost(specs.MountNamespace)
	wantRefusal(t, rig.NewRuntime(t).Container(b).Launch("create").Wait().Exits(1), "mount")
}

func TestHardeningRefusesNoPivot(t *testing.T) {
	t.Parallel()
	rt, b := rig.NewRuntime(t), rig.NewBundle(t, "true")
	rt.Compat().Run(b, "--no-pivot").OK()
	wantRefusal(t, rt.Run(b, "--no-pivot").Exits(1), "no-pivot", "compat")
}

func TestHardeningRefusesCreateContainerHooks(t *testing.T) {
	t.Parallel()
	rt, b := rig.NewRuntime(t), rig.NewBundle(t)
	trace := filepath.Join(rig.TempDir(t), "ran")
	b.Spec.Hooks = &specs.Hooks{CreateContainer: shellHook("echo yes >>" + trace)}
	checkRefused(t, b, "/bin/sh", "process.hooks")
	wantSame(t, "runs, of which the control's is one", rig.ReadFile(t, trace), "yes\n")

	rt.WithPolicy("version: 1\nprocess: {hooks: [/bin/sh]}").Create(b)
	wantSame(t, "runs once it is listed", rig.ReadFile(t, trace), "yes\nyes\n")
}
