package integration

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/agentrun/agentrun/tests/rig"
)

// CHOWN, FOWNER, FSETID, KILL, SETGID, SETUID and NET_BIND_SERVICE.
const defaultCapabilityMask = "00000000000004f9"

func TestHardeningLeavesSevenCapabilities(t *testing.T) {
	t.Parallel()
	rt := rig.NewRuntime(t)
	status := protection{script: "cat /proc/self/status"}
	for _, result := range status.try(t, rt) {
		wantCapabilities(t, result.Stdout, defaultCapabilityMask)
	}
	for _, result := range status.try(t, rt.Compat()) {
		wantCapabilities(t, result.Stdout, "00000000a80425fb")
	}
}

func TestHardeningAddsNoCapability(t *testing.T) {
	t.Parallel()
	for mask, capabilities := range map[string]*specs.LinuxCapabilities{
		"0000000000000020": rig.Capabilities("CAP_KILL"),
		"0000000000000000": rig.Capabilities(),
	} {
		status := protection{script: "cat /proc/self/status", setUp: func(_ *testing.T, b *rig.Bundle) { b.Spec.Process.Capabilities = capabilities }}
		for _, result := range status.try(t, rig.NewRuntime(t)) {
			wantCapabilities(t, result.Stdout, mask)
		}
	}
}

func TestHardeningHoldsWhenCapabilitiesAreLeftOut(t *testing.T) {
	t.Parallel()
	rt := rig.NewRuntime(t)
	c := rt.Start(rig.NewBundle(t))
	process := specs.Process{Args: []string{"/bin/cat", "/proc/self/status"}, Cwd: "/"}
	wantCapabilities(t, c.Do("exec", "--process", writeProcessFile(t, process)).OK(), defaultCapabilityMask)

	b := rig.NewBundle(t, "cat", "/proc/self/status")
	b.Spec.Process.Capabilities = nil
	wantCapabilities(t, rt.Run(b).OK(), "0000000000000000")
}

func wantCapabilities(t *testing.T, status, mask string) {
	t.Helper()
	want := "CapInh:\t0000000000000000\nCapPrm:\t" + mask + "\nCapEff:\t" + mask + "\nCapBnd:\t" + mask + "\nCapAmb:\t0000000000000000\n"
	if !strings.Contains(status, want) {
		t.Errorf("want\n%sin\n%s", want, status)
	}
}

func TestHardeningDropsCapabilitiesThatMatter(t *testing.T) {
	t.Parallel()
	t.Run("DAC_OVERRIDE", protection{
		script: "cat /theirs", denial: "Permission denied",
		setUp: func(t *testing.T, b *rig.Bundle) {
			path := rig.WriteFile(t, filepath.Join(b.Rootfs, "theirs"), "private")
			rig.Must(t, os.Chmod(path, 0o600))
			rig.Must(t, os.Chown(path, 1000, 1000))
		},
	}.check)
	t.Run("NET_RAW", protection{script: "probe syscall socket 2 3 1", denial: "EPERM", rules: "process: {apparmor: off}"}.check)
	t.Run("SYS_CHROOT", protection{script: "probe syscall chroot /", denial: "EPERM"}.check)
	t.Run("MKNOD", protection{script: "mknod /tmp/null$$ c 1 3", denial: "not permitted"}.check)
}

func TestHardeningRefusesOtherCapabilities(t *testing.T) {
	t.Parallel()
	for name, grant := range map[string]func(*specs.LinuxCapabilities){
		"CAP_SYS_ADMIN":  func(c *specs.LinuxCapabilities) { *c = *rig.Capabilities("CAP_SYS_ADMIN") },
		"CAP_SYS_PTRACE": func(c *specs.LinuxCapabilities) { c.Bounding = append(c.Bounding, "CAP_SYS_PTRACE") },
		"CAP_SYS_NICE": func(c *specs.LinuxCapabilities) {
			*c = *rig.Capabilities("CAP_SYS_NICE")
			c.Inheritable, c.Ambient = c.Bounding, c.Bounding
		},
	} {
		b := rig.NewBundle(t)
		grant(b.Spec.Process.Capabilities)
		checkRefused(t, b, "refuses "+name+": add it to process.capabilities")
	}
}

func TestHardeningRefusesOtherCapabilitiesInExec(t *testing.T) {
	t.Parallel()
	rt := rig.NewRuntime(t)
	process := writeProcessFile(t, specs.Process{Args: []string{"/bin/true"}, Cwd: "/", Capabilities: rig.Capabilities("CAP_SYS_ADMIN")})
	sandbox, control := rt.Start(rig.NewBundle(t)), rt.Compat().Start(rig.NewBundle(t))
	control.Do("exec", "--process", process).OK()
	wantRefusal(t, sandbox.Do("exec", "--process", process).Exits(255), "CAP_SYS_ADMIN", "process.capabilities")
	// The policy is the one that the container was created with.
	wantRefusal(t, rt.Compat().Do("exec", "--cap", "CAP_SYS_ADMIN", sandbox.ID, "true").Exits(255), "CAP_SYS_ADMIN")
	wantCapabilities(t, rt.Do("exec", "--cap", "CAP_NET_RAW", sandbox.ID, "cat", "/proc/self/status").OK(), defaultCapabilityMask)
}

// installSetuidProbe leaves a root-owned, setuid copy of the probe in a folder.
func installSetuidProbe(t *testing.T, dir string) {
	t.Helper()
	path := filepath.Join(dir, "setuid-probe")
	rig.Do(t, "cp", rig.Probe(), path).OK()
	rig.Must(t, os.Chmod(path, 0o755|fs.ModeSetuid))
}

func TestHardeningSetuidGainsNothing(t *testing.T) {
	protection{
		script: `/setuid-probe syscall geteuid | grep -x "ok 0" || { echo still $(id -u); false; }`, denial: "still 1000",
		setUp: func(t *testing.T, b *rig.Bundle) {
			installSetuidProbe(t, b.Rootfs)
			b.Spec.Process.User.UID = 1000
		},
	}.check(t)
}

func TestHardeningLimitsPids(t *testing.T) {
	t.Parallel()
	rt := rig.NewRuntime(t)
	for asked, want := range map[int64]string{100: "100", 10000: "4096", -1: "4096"} {
		b := rig.NewBundle(t)
		b.Spec.Linux.Resources.Pids = &specs.LinuxPids{Limit: &asked}
		wantSame(t, "pids.max", cgroupValueOf(t, rt.Start(b), "pids.max"), want)
	}

	sandbox, control := rt.Start(rig.NewBundle(t)), rt.Compat().Start(rig.NewBundle(t))
	wantSame(t, "pids.max", cgroupValueOf(t, sandbox, "pids.max"), "4096")
	for _, more := range []string{"10000", "-1"} {
		sandbox.Do("update", "--pids-limit", more) // It may be refused or capped.
		wantSame(t, "pids.max after update to "+more, cgroupValueOf(t, sandbox, "pids.max"), "4096")
	}
	control.Exec("probe", "threads", "4200").Prints("ok")
	sandbox.Exec("probe", "threads", "4200").Fails("failed to create new OS thread")
}
