package integration

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/agentrun/agentrun/tests/rig"
)

// Covers: filesystem.read_only
func TestPolicyReadOnlyHoldsHoweverThePathIsReached(t *testing.T) {
	t.Parallel()
	pair := startPolicyPair(t, "filesystem: {read_only: [/workspace/a/vendor, /workspace/go.sum, /workspace/parent/kept]}", func() *rig.Bundle {
		workspace := rig.Tree(t, map[string]string{"a/vendor/lib": "old", "a/vendor/bound/.keep": "", "a/vendor/below/.keep": "", "go.sum": "old", "parent/kept/lib": "old"})
		below := filepath.Join(workspace, "a/vendor/below")
		rig.Must(t, unix.Mount(rig.TempDir(t), below, "", unix.MS_BIND, ""))
		t.Cleanup(func() { rig.Must(t, unix.Unmount(below, unix.MNT_DETACH)) })
		b := rig.NewBundle(t).Bind(workspace, "/workspace").Bind(rig.TempDir(t), "/workspace/a/vendor/bound")
		rig.Must(t, os.Symlink("/workspace/a/vendor", filepath.Join(b.Rootfs, "in-image")))
		return b
	})
	pair.permits("grep old /workspace/a/vendor/lib", "echo x > /workspace/a/beside")
	pair.denies(
		"echo x > /workspace/a/vendor/lib",
		"echo x > /workspace/a/vendor/new",
		"chmod 600 /workspace/a/vendor/lib",
		"echo x > /workspace/go.sum",
		"echo x > /in-image/lib",
		"ln -s a/vendor /workspace/link && echo x > /workspace/link/lib",
		"ln /workspace/a/vendor/lib /workspace/hard && echo x > /workspace/hard",
		"echo x > /proc/self/root/workspace/a/vendor/lib",
		"echo x > /proc/1/root/workspace/a/vendor/lib",
		"exec 3< /workspace/go.sum && echo x > /proc/self/fd/3",
		"echo x > /workspace/a/vendor/bound/new",
		"echo x > /workspace/a/vendor/below/new",
		"echo x > /workspace/other && mv /workspace/other /workspace/go.sum",
		"mv /workspace/parent /workspace/moved; mkdir -p /workspace/parent/kept && echo x > /workspace/parent/kept/lib",
	)
}

// Covers: filesystem.masked
func TestPolicyMaskHoldsHoweverThePathIsReached(t *testing.T) {
	t.Parallel()
	pair := startPolicyPair(t, `filesystem: {masked: ["/workspace/**/*.pem", /workspace/a/secrets, /linked/key]}`, func() *rig.Bundle {
		files := map[string]string{"top.pem": "SECRET", "a/b/deep.pem": "SECRET", "a/secrets/key": "SECRET", "a/b/readme": "public", "sub/.keep": ""}
		b := withWorkspace(t, files)().Bind(rig.Tree(t, map[string]string{"mounted.pem": "SECRET"}), "/workspace/sub")
		rig.WriteFile(t, filepath.Join(b.Rootfs, "real/key"), "SECRET")
		rig.Must(t, os.Symlink("/real", filepath.Join(b.Rootfs, "linked")))
		rig.Must(t, os.Symlink("/workspace/top.pem", filepath.Join(b.Rootfs, "in-image")))
		return b
	})
	pair.permits("grep public /workspace/a/b/readme", "test -f /workspace/top.pem && cat /workspace/top.pem", "ls /workspace/a/secrets")
	pair.denies(
		"grep SECRET /workspace/top.pem",
		"grep SECRET /workspace/a/b/deep.pem",
		"grep SECRET /workspace/sub/mounted.pem",
		"grep -r SECRET /workspace/a/secrets",
		"grep SECRET /linked/key",
		"grep SECRET /real/key",
		"grep SECRET /in-image",
		"grep SECRET /proc/self/root/workspace/top.pem",
		"ln -s top.pem /workspace/link && grep SECRET /workspace/link",
		"ln /workspace/top.pem /workspace/hard; grep SECRET /workspace/hard",
		"echo x >> /workspace/top.pem",
		"echo x > /workspace/a/secrets/new",
		"mv /workspace/top.pem /workspace/moved; grep SECRET /workspace/moved",
		"mv /workspace/a /workspace/b; grep -r SECRET /workspace/b",
	)
}

// Covers: filesystem.read_write
func TestPolicyReadWriteMakesAllElseReadOnly(t *testing.T) {
	t.Parallel()
	pair := startPolicyPair(t, "filesystem: {read_write: [/workspace, /out, /withheld]}", func() *rig.Bundle {
		b := withWorkspace(t, nil)().Bind(rig.TempDir(t), "/data").Bind(rig.TempDir(t), "/withheld", "ro")
		rig.WriteFile(t, filepath.Join(b.Rootfs, "out/.keep"), "")
		return b
	})
	pair.permits("echo x > /workspace/new", "echo x > /out/new", "echo x > /dev/null", "echo x > /dev/shm/new", "! touch /withheld/new")
	pair.denies(
		"echo x > /new",
		"echo x > /data/new",
		"echo x > /proc/self/root/bin/new",
		"ln -s /data /workspace/link && echo x > /workspace/link/new",
		"echo x > /workspace/../beside",
	)
}

func TestPolicyEmptyReadWriteLeavesNothingWritable(t *testing.T) {
	t.Parallel()
	startPolicyPair(t, "filesystem: {read_write: []}", withWorkspace(t, nil)).denies("touch /new", "touch /workspace/new")
}

func TestPolicyStrongerPathRuleWins(t *testing.T) {
	t.Parallel()
	pair := startPolicyPair(t, `filesystem:
  read_write: [/workspace, /workspace/ro/inner, /workspace/hidden]
  read_only: [/workspace/ro, /workspace/hidden]
  masked: [/workspace/hidden]`, withWorkspace(t, map[string]string{"ro/inner/file": "", "hidden/file": "SECRET"}))
	pair.permits("touch /workspace/new")
	pair.denies("touch /workspace/ro/inner/new", "grep SECRET /workspace/hidden/file")
}

// Covers: filesystem.tmpfs
func TestPolicyTmpfsIsEmptyPrivateAndLimited(t *testing.T) {
	t.Parallel()
	workspace := rig.Tree(t, map[string]string{"cache/old": "old"})
	pair := startPolicyPair(t, "filesystem: {read_write: [], tmpfs: [/tmp, /workspace/cache]}", func() *rig.Bundle {
		return rig.NewBundle(t).Bind(workspace, "/workspace")
	})
	pair.denies("test -e /workspace/cache/old")
	pair.lifts("grep ' /tmp tmpfs .*size=' /proc/self/mounts")
	pair.permits("touch /workspace/cache/new", "cp /bin/busybox /tmp/true && /tmp/true")
	pair.control.Shell("ls /workspace/cache").Prints("old")
}

func TestPolicyPathRulesHoldInTheWorkingDirectory(t *testing.T) {
	t.Parallel()
	run := func(rt *rig.Runtime) rig.Result {
		b := rig.ShellBundle(t, "cat key; touch new").Bind(rig.Tree(t, map[string]string{"sub/key": "SECRET"}), "/workspace")
		b.Spec.Process.Cwd = "/workspace/sub"
		return rt.Run(b)
	}
	rt := rig.NewRuntime(t)
	run(rt).Prints("SECRET")
	if got := run(rt.WithPolicy(policyV1 + "filesystem: {read_only: /workspace, masked: /workspace/sub/key}")).Fails("Read-only"); got.Stdout != "" {
		t.Errorf("the masked file was read: %s", got)
	}
}

func TestPolicySkipsAbsentPathsAndCreatesNothing(t *testing.T) {
	t.Parallel()
	workspace := rig.Tree(t, map[string]string{"a/key.pem": "SECRET"})
	before := pathsUnder(t, workspace)
	rt := rig.NewRuntime(t).WithPolicy(policyV1 + `filesystem:
  read_write: [/workspace, /workspace/absent-rw]
  read_only: [/workspace/absent/ro]
  masked: [/workspace/absent-mask, "/workspace/**/*.pem"]
  tmpfs: [/workspace/absent-tmpfs]`)
	b := rig.NewBundle(t, "true").Bind(workspace, "/workspace")
	rt.Do("policy", "explain", "--bundle", b.Save()).Exits(0).Says("/workspace/absent-mask", "skipped", "/workspace/a/key.pem")
	rt.Run(b).OK()
	if after := pathsUnder(t, workspace); !slices.Equal(after, before) {
		t.Errorf("the workspace had %q, and now has %q", before, after)
	}
	if key := rig.ReadFile(t, filepath.Join(workspace, "a/key.pem")); key != "SECRET" {
		t.Errorf("the masked file now holds %q", key)
	}
}

// Covers: filesystem.unmask filesystem.unprotect
func TestPolicyLiftsOnlyTheDefaultsThatItNames(t *testing.T) {
	t.Parallel()
	pair := startPolicyPair(t, "filesystem: {unmask: [.netrc, /workspace/.aws, /proc/cmdline], unprotect: [.git/config]}", withWorkspace(t, map[string]string{
		".netrc": "SECRET", ".aws/credentials": "SECRET", ".ssh/key": "SECRET", ".git/config": "", ".git/hooks/pre-commit": "",
	}))
	pair.lifts("grep SECRET /workspace/.netrc", "grep SECRET /workspace/.aws/credentials", "grep -q . /proc/cmdline", "echo x >> /workspace/.git/config")
	pair.permits("! grep SECRET /workspace/.ssh/key", "! touch /workspace/.git/hooks/pre-commit")
}

// Covers: filesystem.host_paths
func TestPolicyHostPathsAdmitsARefusedSource(t *testing.T) {
	t.Parallel()
	store := filepath.Join(rig.Tree(t, map[string]string{".ssh/key": "SECRET", ".aws/key": "SECRET"}), ".ssh")
	bundle := func(source string) *rig.Bundle {
		return rig.NewBundle(t, "cat", "/keys/key").Bind(source, "/keys", "ro")
	}
	rt := rig.NewRuntime(t)
	rt.Run(bundle(store)).Fails("refuses", "filesystem.host_paths")
	admitting := rt.WithPolicy(policyV1 + "filesystem: {host_paths: " + store + "}")
	admitting.Run(bundle(store)).Prints("SECRET")
	admitting.Run(bundle(filepath.Join(store, "../.aws"))).Fails("refuses", "filesystem.host_paths")
}

// Covers: filesystem.proc
func TestPolicyProcPidsShowsOnlyProcesses(t *testing.T) {
	t.Parallel()
	pair := startPolicyPair(t, "filesystem: {proc: pids}", withWorkspace(t, nil))
	pair.permits("cat /proc/self/status")
	pair.denies("cat /proc/meminfo", "ls /proc/sys")
}
