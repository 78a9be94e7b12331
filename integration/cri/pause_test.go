package cri

import (
	"fmt"
	"maps"
	"strings"
	"testing"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/agentrun/agentrun/tests/rig"
)

func TestPauseStartsWhateverThePathAndProgramRulesSay(t *testing.T) {
	onEachContainerd(t, func(t *testing.T, daemon *rig.Containerd) {
		// The pause image runs /bin/sleep, and has no /workspace.
		rules := "process: {allow_exec: [/tools], deny_exec: [sleep]}\nfilesystem: {masked: [/bin], overlay: [/workspace]}"
		pod := daemon.NewPod(t).WithPolicy(selectable(t, rules)).Start()
		pod.Crictl("inspectp", pod.ID).Says("SANDBOX_READY")
		pod.Container().TryStart().Fails("/workspace")
	})
}

// claimingPause returns a bundle with the annotations of a pause container,
// which anyone who runs a container directly can write.
func claimingPause(t *testing.T, args ...string) *rig.Bundle {
	b := rig.NewBundle(t, args...)
	maps.Copy(b.Spec.Annotations, map[string]string{
		"io.kubernetes.cri.container-type":    "sandbox",
		"io.kubernetes.cri.sandbox-namespace": "default",
		"io.kubernetes.cri.sandbox-name":      "claim",
		"io.kubernetes.cri.sandbox-uid":       "claim",
	})
	return b
}

func TestClaimingToBePauseLiftsNoOtherProtection(t *testing.T) {
	t.Parallel()
	internet := rig.NewInternet(t)
	host := internet.Host(internet.Name("outside"))
	host.Echo(7)
	probes := fmt.Sprintf(`
		unshare -U true 2>/dev/null && echo unshare
		mknod /tmp/null c 1 3 2>/dev/null && echo mknod
		grep -q . /proc/kallsyms 2>/dev/null && echo kallsyms
		probe dial tcp %s:7 >/dev/null 2>&1 && echo egress
		echo end`, host.IPv4)
	connected := func() *rig.Bundle {
		return claimingPause(t, "sh", "-c", probes).Join(specs.NetworkNamespace, internet.Namespace().Path)
	}
	runtime := rig.NewRuntime(t)
	runtime.Compat().Run(connected()).Prints("unshare\nmknod\nkallsyms\negress\nend")
	runtime.Run(connected()).Prints("end")
	runtime.Run(claimingPause(t, "true").ShareHost(specs.PIDNamespace)).Fails("host's pid namespace")
}

func TestClaimingToBePauseGetsNoHostMount(t *testing.T) {
	t.Parallel()
	runtime := rig.NewRuntime(t)
	files := rig.Tree(t, map[string]string{"note": "from the host"})
	// containerd gives the real one a /dev/shm and a resolv.conf, so those names are tried too.
	for source, destination := range map[string]string{files: "/workspace", files + "/": "/dev/shm", files + "/note": "/etc/resolv.conf"} {
		bundle := func() *rig.Bundle {
			return claimingPause(t, "sh", "-c", `cat "$0" "$0/note"; true`, destination).Bind(source, destination)
		}
		runtime.Compat().Run(bundle()).Says("from the host")
		if got := runtime.Run(bundle()); strings.Contains(got.Stdout, "from the host") {
			t.Errorf("it read the host's file: %s", got)
		} else if got.Code != 0 {
			got.Says("refuses")
		}
	}
}

func TestClaimingToBePauseGetsNoCredential(t *testing.T) {
	t.Parallel()
	key := rig.WriteFile(t, rig.TempDir(t)+"/key", "the-real-key")
	runtime := rig.NewRuntime(t).WithPolicy(fmt.Sprintf(`version: 1
kubernetes_namespaces: [default]
credentials: [{name: key, from: {file: %s}, env: KEY, file: /run/secrets/key, expose: true}]`, key))
	const show = `echo "[$KEY][$(cat /run/secrets/key 2>/dev/null)]"`
	runtime.Run(rig.ShellBundle(t, show)).Prints("[the-real-key][the-real-key]")
	runtime.Run(claimingPause(t, "sh", "-c", show)).Prints("[][]")
	runtime.Start(claimingPause(t)).Shell(show).Prints("[][]")
}
