package setup

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/agentrun/agentrun/apparmor"
	"github.com/agentrun/agentrun/tests/rig"
)

type finding struct{ Name, Status, Detail, Remedy string }

// examine returns doctor's findings by name, and checks what holds for them all.
func examine(t *testing.T, result rig.Result) map[string]finding {
	t.Helper()
	var list []finding
	if err := json.Unmarshal([]byte(result.Stdout), &list); err != nil {
		t.Fatalf("%v in %s", err, result)
	}
	findings, exitCode := map[string]finding{}, 0
	for _, f := range list {
		findings[f.Name] = f
		if (f.Remedy == "") != (f.Status == "ok") {
			t.Errorf("a remedy belongs to each gap, and only there: %+v", f)
		}
		if f.Status == "fail" {
			exitCode = 1
		}
	}
	result.Exits(exitCode)
	return findings
}

func wantStatus(t *testing.T, findings map[string]finding, status string, names ...string) {
	t.Helper()
	for _, name := range names {
		if findings[name].Status != status {
			t.Errorf("want %s for %s, got %+v", status, name, findings[name])
		}
	}
}

func TestDoctorFindsWhatTheOtherSuitesUseAndLeavesNoTrace(t *testing.T) {
	scratch := rig.TempDir(t)
	t.Setenv("TMPDIR", scratch)
	mounts := rig.ReadFile(t, "/proc/self/mountinfo")
	findings := examine(t, agentrun(t, "--data-dir", scratch+"/data", "doctor", "--format", "json"))
	wantStatus(t, findings, "ok", "namespaces", "seccomp", "mounts", "nftables", "redirect", "overlayfs", "cgroups", "policies")
	if _, gap := apparmor.Detect(); gap != nil {
		agentrun(t, "doctor").Exits(0).Says(gap.Cause, gap.Remedy)
	} else {
		wantStatus(t, findings, "ok", "apparmor")
	}
	rig.Do(t, "ls", "-A", scratch).Prints("")
	if after := rig.ReadFile(t, "/proc/self/mountinfo"); after != mounts {
		t.Errorf("the mounts changed from\n%s\nto\n%s", mounts, after)
	}
}

func TestDoctorNeedsNoTemporaryFolder(t *testing.T) {
	result := rig.Do(t, "env", "TMPDIR=/nonexistent", rig.Binary(), "doctor", "--format", "json")
	wantStatus(t, examine(t, result), "ok", "namespaces", "mounts")
}

func TestDoctorFindsADataFolderThatCannotHoldSessions(t *testing.T) {
	// The world's /opt is itself an overlay.
	findings := examine(t, agentrun(t, "--data-dir", "/opt/agentrun", "doctor", "--format", "json"))
	wantStatus(t, findings, "gap", "overlayfs")
}

func TestDoctorFailsWhereNoSandboxCouldStart(t *testing.T) {
	rig.Require(t, "setpriv")
	for capability, feature := range map[string]string{"sys_admin": "namespaces", "net_admin": "nftables"} {
		result := rig.Do(t, "setpriv", "--inh-caps=-all", "--bounding-set=-"+capability, rig.Binary(), "doctor", "--format", "json")
		wantStatus(t, examine(t, result), "fail", feature)
	}
}

func TestDoctorTellsAnOrdinaryUserWhatRootlessLacks(t *testing.T) {
	rig.Require(t, "newuidmap")
	findings := examine(t, rig.DoAsUser(t, rig.UserBinary(t), "doctor", "--format", "json"))
	wantStatus(t, findings, "ok", "namespaces", "seccomp", "mounts", "nftables", "redirect", "overlayfs", "subordinate IDs")
	wantStatus(t, findings, "gap", "cgroups", "apparmor", "checkpoints")
	if detail := findings["checkpoints"].Detail; !strings.Contains(detail, "root") {
		t.Errorf("the reason given for checkpoints is %q", detail)
	}
}
