package libsandbox

import (
	"os"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/agentrun/agentrun/apparmor"
	"github.com/agentrun/agentrun/mounts"
	"github.com/agentrun/agentrun/policy"
)

func TestTheProfileRepeatsTheMountsRules(t *testing.T) {
	rootfs := t.TempDir()
	if err := os.Symlink("/run", rootfs+"/link"); err != nil {
		t.Fatal(err)
	}
	spec := &specs.Spec{Root: &specs.Root{Path: rootfs}, Mounts: []specs.Mount{
		{Type: "tmpfs", Destination: "/link/scratch"},
		{Type: "bind", Destination: "/unlisted", Options: []string{"rbind"}},
	}}
	p := &policy.Policy{
		Filesystem: policy.Filesystem{ReadWrite: []string{"/workspace"}},
		Process:    policy.Process{AllowExec: []string{"/usr"}, Capabilities: []string{"CAP_NET_RAW"}},
	}
	got := appArmorRules(&mounts.Rules{Policy: p}, spec, []mounts.Target{
		{Path: "/workspace", Effect: mounts.Writable},
		{Path: "/tmp", Effect: mounts.Tmpfs},
		{Path: "/usr", Effect: mounts.Executable},
		{Path: "/", Effect: mounts.ReadOnly},
		{Path: "/dev", Effect: mounts.ReadOnly},
		{Path: "/devices", Effect: mounts.ReadOnly},
		{Path: "/workspace/.env", Effect: mounts.Masked},
		{Path: "/usr/bin/ssh", Effect: mounts.DeniedProgram},
		{Path: "/workspace/link", Effect: mounts.Pinned},
	})
	want := apparmor.Rules{
		Writable:   []string{"/workspace", "/tmp", "/dev", "/run/scratch"},
		Executable: []string{"/usr"},
		ReadOnly:   []string{"/usr", "/devices"},
		Masked:     []string{"/workspace/.env", "/usr/bin/ssh"},
		RawSockets: true,
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}

	if pause := appArmorRules(&mounts.Rules{Policy: p, Pause: true}, spec, nil); pause.Writable != nil || pause.Executable != nil {
		t.Errorf("a pause container couldn't start under %+v", pause)
	}
}

func TestSELinuxLabelsPassThroughThePlan(t *testing.T) {
	const processLabel, mountLabel = "system_u:system_r:container_t:s0:c1,c2", "system_u:object_r:container_file_t:s0:c1,c2"
	spec := decodeSpec(t, specText(t, "podman"))
	spec.Process.SelinuxLabel, spec.Linux.MountLabel = processLabel, mountLabel
	plan, err := planOnPaper(builtIn(t, "strict"), spec)
	if err != nil {
		t.Fatal(err)
	}
	l := &launch{plan: plan, sandbox: &Sandbox{}, spec: editableCopy(plan.Spec)}
	config, err := l.config()
	if err != nil {
		t.Fatal(err)
	}
	process, err := l.sandbox.newProcess(l.spec.Process, Attachment{})
	if err != nil {
		t.Fatal(err)
	}
	if config.ProcessLabel != processLabel || process.Label != processLabel || config.MountLabel != mountLabel {
		t.Errorf("libcontainer gets %q, %q and %q", config.ProcessLabel, process.Label, config.MountLabel)
	}
}
