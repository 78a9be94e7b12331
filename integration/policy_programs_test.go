package integration

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/agentrun/agentrun/tests/rig"
)

// dynamicLoader is a shell word for the loader of any architecture.
const dynamicLoader = "$(ls /lib/*/ld-linux*.so.* | head -n 1)"

func debianWithWorkspace(t *testing.T) func() *rig.Bundle {
	t.Helper()
	return func() *rig.Bundle { return rig.NewDebianBundle(t).Bind(rig.TempDir(t), "/workspace") }
}

// Covers: process.allow_exec
func TestPolicyAllowExecLeavesNowhereElseToRunFrom(t *testing.T) {
	t.Parallel()
	pair := startPolicyPair(t, "filesystem: {tmpfs: /tmp}\nprocess: {allow_exec: [/usr, /bin, /lib, /lib64]}", debianWithWorkspace(t))
	pair.permits("/usr/bin/id", dynamicLoader+" /usr/bin/id", "echo id > /workspace/script && sh /workspace/script")
	for _, dir := range []string{"/workspace", "/tmp", "/var/tmp", "/root", ""} {
		pair.permits("cp /usr/bin/id " + dir + "/copy")
		pair.control.Shell("cp /usr/bin/id " + dir + "/copy").OK()
		pair.denies(dir+"/copy", "/proc/self/root"+dir+"/copy", dynamicLoader+" "+dir+"/copy")
	}
	pair.denies(
		"cp /usr/bin/id /usr/bin/copy",
		"cp /usr/bin/id /dev/copy && /dev/copy",
		"exec 3< /workspace/copy && /proc/self/fd/3",
		"probe memfd-exec /usr/bin/id -",
		"probe memfd-exec /usr/bin/id "+dynamicLoader,
	)
	pair.permits("cp /usr/bin/id /dev/shm/copy && ! /dev/shm/copy && ! " + dynamicLoader + " /dev/shm/copy")
}

// Covers: process.deny_exec
func TestPolicyDenyExecHoldsHoweverTheProgramIsReached(t *testing.T) {
	t.Parallel()
	pair := startPolicyPair(t, "process: {deny_exec: [whoami, /usr/bin/id, not-installed]}", func() *rig.Bundle {
		b := debianWithWorkspace(t)()
		second := rig.WriteFile(t, filepath.Join(b.Rootfs, "usr/local/bin/whoami"), "#!/bin/sh\necho root\n")
		rig.Must(t, os.Chmod(second, 0o755))
		return b
	})
	pair.permits("uname")
	// A shell runs an empty file as a script that succeeds, so each looks for the output.
	for _, script := range []string{
		"whoami", "/usr/local/bin/whoami", "/usr/bin/whoami", "/usr/bin/id", "/bin/id",
		"/proc/self/root/usr/bin/id",
		dynamicLoader + " /usr/bin/id",
		"ln -s /usr/bin/id /workspace/link && /workspace/link",
		"ln /usr/bin/id /usr/bin/hard && /usr/bin/hard",
		"cat /usr/bin/id > /workspace/copy && chmod +x /workspace/copy && /workspace/copy",
		"probe memfd-exec /usr/bin/id -",
	} {
		pair.denies("{ " + script + "; } | grep root")
	}
	pair.denies("/usr/bin/id")
}

func TestPolicyDenyExecOfOneBusyboxNameIsExplained(t *testing.T) {
	t.Parallel()
	rt := rig.NewRuntime(t)
	rt.Run(rig.ShellBundle(t, "command -v wget")).OK()
	rt.WithPolicy(policyV1+"process: {deny_exec: wget}").Run(rig.ShellBundle(t, "true")).Fails("wget", "busybox", "process.deny_exec")
}
