package integration

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/agentrun/agentrun/tests/rig"
)

// linkInImage replaces whatever the bundle's image has at a path with a symlink.
func linkInImage(t *testing.T, b *rig.Bundle, link, target string) *rig.Bundle {
	t.Helper()
	link = filepath.Join(b.Rootfs, link)
	rig.Must(t, os.RemoveAll(link))
	rig.Must(t, os.MkdirAll(filepath.Dir(link), 0o755))
	rig.Must(t, os.Symlink(target, link))
	return b
}

func TestHardeningHoldsBesideAPolicysTmpfs(t *testing.T) {
	t.Parallel()
	rt := rig.NewRuntime(t)
	bundle := withWorkspace(t, map[string]string{".netrc": "SECRET", ".git/hooks/keep": ""})
	policyPair{t, rt.WithPolicy(policyV1 + "filesystem: {tmpfs: /tmp}").Start(bundle()), rt.Compat().Start(bundle())}.
		denies("grep SECRET /workspace/.netrc", "touch /workspace/.git/hooks/pre-commit")
}

func TestHardeningHoldsInAWorkingDirectoryReachedThroughProc(t *testing.T) {
	t.Parallel()
	rt := rig.NewRuntime(t)
	for _, cwd := range []string{"/proc/self/root/workspace/.ssh", "/proc/1/cwd/workspace/.ssh"} {
		b := rig.NewBundle(t, "cat", "key").Bind(rig.Tree(t, map[string]string{".ssh/key": "SECRET"}), "/workspace")
		b.Spec.Process.Cwd = cwd
		rt.Compat().Run(b).Prints("SECRET")
		rt.Run(b).Fails("can't open 'key'")
	}
}

func TestPolicyRuleForAFolderCoversAMountThatTheImageMoved(t *testing.T) {
	t.Parallel()
	bundle := func() *rig.Bundle {
		return linkInImage(t, rig.NewBundle(t), "/srv/app", "/elsewhere").Bind(rig.Tree(t, map[string]string{"k.pem": "SECRET"}), "/srv/app")
	}
	startPolicyPair(t, "filesystem: {read_only: /srv}", bundle).denies("touch /srv/app/new")
	startPolicyPair(t, "filesystem: {masked: /srv}", bundle).denies("grep SECRET /elsewhere/k.pem")
	startPolicyPair(t, `filesystem: {masked: "/srv/**/*.pem"}`, bundle).denies("grep SECRET /elsewhere/k.pem")
}

func TestHardeningRefusesAnImageThatRearrangesTheMounts(t *testing.T) {
	t.Parallel()
	rt := rig.NewRuntime(t).With("--policy", "strict")
	for _, links := range []string{
		"/workspace:/dev", "/workspace:/sys/class", "/dev:/workspace", "/etc/hostname:/workspace/made", "/workspace:/tmp/hop /tmp/hop:/real",
	} {
		workspace := rig.Tree(t, map[string]string{".env": "SECRET"})
		before := pathsUnder(t, workspace)
		b := rig.NewBundle(t, "true").Bind(workspace, "/workspace").Bind(rig.WriteFile(t, rig.TempDir(t)+"/hostname", ""), "/etc/hostname")
		for pair := range strings.FieldsSeq(links) {
			link, target, _ := strings.Cut(pair, ":")
			linkInImage(t, b, link, target)
		}
		rt.Run(b).Exits(1).Says("refuses", "symlink")
		if after := pathsUnder(t, workspace); !slices.Equal(after, before) {
			t.Errorf("with %s, the workspace now has %q", links, after)
		}
	}
}

func TestPolicyTmpfsHoldsTheWorkingDirectory(t *testing.T) {
	t.Parallel()
	b := rig.ShellBundle(t, "touch here && pwd && stat -f -c %T .")
	b.Spec.Process.Cwd = "/tmp/build/deep"
	rig.NewRuntime(t).With("--policy", "strict").Run(b).Prints("/tmp/build/deep\ntmpfs")
}

func TestPolicyPatternIsNotTurnedAgainstTheNextSandbox(t *testing.T) {
	t.Parallel()
	workspace := rig.Tree(t, map[string]string{"work": "kept"})
	for link, target := range map[string]string{".env": "/proc", ".env.a": "/workspace", ".env.b": "/dev/null", ".env.c": "/bin"} {
		rig.Must(t, os.Symlink(target, filepath.Join(workspace, link)))
	}
	b := rig.ShellBundle(t, "echo > /dev/null && cat /workspace/work").Bind(workspace, "/workspace")
	rig.NewRuntime(t).With("--policy", "strict").Run(b).Prints("kept")
}

func TestPolicyReadOnlyCoversAMountBelowItByItsOtherPath(t *testing.T) {
	t.Parallel()
	startPolicyPair(t, "filesystem: {read_only: /workspace}", func() *rig.Bundle {
		data := rig.TempDir(t)
		return rig.NewBundle(t).Bind(rig.TempDir(t), "/workspace").Bind(data, "/workspace/data").Bind(data, "/other")
	}).denies("touch /other/new")
}

func TestHardeningProtectsAConfigInsideTheRootfs(t *testing.T) {
	t.Parallel()
	rt := rig.NewRuntime(t)
	b := rig.ShellBundle(t, "echo >> /config.json")
	b.Spec.Root.Path = "."
	rig.WriteFile(t, b.Rootfs+"/config.json", rig.ReadFile(t, b.Save()+"/config.json"))
	rt.Do("run", "--bundle", b.Rootfs, "inside").Fails("Read-only")
	rt.Compat().Do("run", "--bundle", b.Rootfs, "inside-compat").OK()
}
