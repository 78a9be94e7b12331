// Package cri tests pods on containerd 1 and 2, through crictl.
package cri

import (
	"testing"

	"github.com/agentrun/agentrun/tests/rig"
)

// stateRoot is the --root that both daemons give their runtimes.
const stateRoot = "/run/containerd/runc/k8s.io"

func TestMain(m *testing.M) { rig.Main(m, rig.FetchContainerd, rig.FetchCrictl) }

// onEachContainerd runs a test once for each daemon, in parallel with all others.
func onEachContainerd(t *testing.T, test func(*testing.T, *rig.Containerd)) {
	t.Parallel()
	for name, start := range map[string]func(testing.TB) *rig.Containerd{"containerd1": rig.Containerd1, "containerd2": rig.Containerd2} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, start(t))
		})
	}
}

// selectable installs a policy that a pod may name, with these further fields.
func selectable(t *testing.T, fields string) string {
	t.Helper()
	return rig.InstallPolicy(t, "version: 1\nselectable: true\n"+fields)
}

func agentrun(t *testing.T, args ...string) rig.Result {
	t.Helper()
	return rig.Do(t, rig.Binary(), args...)
}
