package integration

import (
	"os"
	"strings"
	"testing"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"github.com/agentrun/agentrun/tests/rig"
)

const sessionPolicy = "version: 1\nfilesystem: {overlay: [/workspace]}\n"

// sessionRig is a runtime whose policy has a session, and a project to work on.
type sessionRig struct {
	*rig.Runtime
	t       *testing.T
	project string
}

func newSessionRig(t *testing.T, policy string) sessionRig {
	t.Parallel()
	project := rig.Tree(t, map[string]string{"main.go": "old\n", "docs/guide.md": "guide\n", ".envrc": "safe\n"})
	return sessionRig{rig.NewRuntime(t).WithPolicy(policy), t, project}
}

func (s sessionRig) bundle(script string) *rig.Bundle {
	bundle := rig.ShellBundle(s.t, script).Bind(s.project, "/workspace")
	bundle.Spec.Process.Cwd = "/workspace"
	return bundle
}

func (s sessionRig) agent(script string, flags ...string) rig.Result {
	s.t.Helper()
	return s.Run(s.bundle(script), flags...)
}

func (s sessionRig) session(args ...string) rig.Result {
	s.t.Helper()
	return s.Do(append([]string{"session"}, args...)...)
}

// answer runs a session command with a reply on its stdin.
func (s sessionRig) answer(reply string, args ...string) rig.Result {
	s.t.Helper()
	cmd := s.Command(append([]string{"session"}, args...)...)
	cmd.Stdin = strings.NewReader(reply)
	return rig.Spawn(s.t, cmd).Wait()
}

func (s sessionRig) onHost(script string) rig.Result {
	s.t.Helper()
	return rig.Do(s.t, "sh", "-ec", "cd "+s.project+"; "+script)
}

// expectSessions checks the list, given as "NAME:STATE NAME:STATE".
func (s sessionRig) expectSessions(want string) {
	s.t.Helper()
	var listed []struct{ Name, State string }
	s.session("list", "--format", "json").JSON(&listed)
	var got []string
	for _, entry := range listed {
		got = append(got, entry.Name+":"+entry.State)
	}
	if strings.Join(got, " ") != want {
		s.t.Fatalf("the sessions are %q, want %q", got, want)
	}
}

// Covers: filesystem.overlay
func TestAnAgentThatDeletesEverythingHarmsNothing(t *testing.T) {
	s := newSessionRig(t, sessionPolicy)
	s.agent("rm -rf /workspace/*; echo new >notes; ls", "--session", "s").Prints("notes")
	s.onHost("cat main.go docs/guide.md; ls").Prints("old\nguide\ndocs\nmain.go")
	s.session("diff", "--name-status", "s").Prints("D\t/workspace/docs/guide.md\nD\t/workspace/main.go\nA\t/workspace/notes")
	s.session("list").Says("unapplied", s.project, "KiB")

	s.Compat().Run(s.bundle("rm -rf /workspace/*")).OK()
	s.onHost("ls").Prints("")
}

// Covers: filesystem.copy
func TestACopyKeepsTheAgentFromTheUsersLaterEdits(t *testing.T) {
	s := newSessionRig(t, "version: 1\nfilesystem: {copy: [/workspace]}\n")
	s.agent("echo agent >notes", "--session", "done").OK()
	c := s.Start(s.bundle("sleep 1000"))
	s.onHost("echo user >main.go").OK()
	c.Shell("cat main.go").Prints("old")
	s.session("apply", "--yes", "done").OK()
	s.onHost("cat main.go notes").Prints("user\nagent")
}

// Covers: session.keep
func TestOnlyASessionWithChangesIsKeptAndOnlyIfThePolicySaysSo(t *testing.T) {
	s := newSessionRig(t, sessionPolicy)
	nested := s.bundle("cd /workspace; cat main.go; touch cache/deep/entry").Bind(rig.TempDir(t), "/workspace/cache/deep")
	nested.Spec.Process.Cwd = "/workspace/docs/new"
	s.Run(nested).Prints("old")
	s.expectSessions("")

	never := s
	never.Runtime = rig.NewRuntime(t).WithPolicy(sessionPolicy + "session: {keep: never}\n")
	never.agent("echo new >main.go").OK()
	never.expectSessions("")
	rig.Do(t, "find", never.DataDir, "-name", "main.go").Prints("")
}

func TestAReadOnlyMountAndThePathRulesHoldOnAnOverlay(t *testing.T) {
	s := newSessionRig(t, "version: 1\nfilesystem: {overlay: [/workspace], masked: [/workspace/main.go], read_only: [/workspace/docs]}\n")
	s.agent("cat main.go; echo evil >.envrc; echo x >docs/guide.md", "--session", "s").Fails("Read-only")
	s.session("diff", "--name-status", "s").Prints("M\t/workspace/.envrc")
	s.Run(rig.ShellBundle(t, "touch /workspace/f").Bind(s.project, "/workspace", "ro")).Fails("Read-only")
	s.expectSessions("s:unapplied")
}

func TestBundlesShareARootfsThroughOverlays(t *testing.T) {
	s := newSessionRig(t, "version: 1\nfilesystem: {overlay: [/]}\n")
	first, second := rig.ShellBundle(t, "echo x >/made"), rig.ShellBundle(t, "test ! -e /made")
	second.Spec.Root.Path = first.Rootfs
	second.Spec.Mounts = append(second.Spec.Mounts, specs.Mount{Destination: "/new/point", Type: "tmpfs", Source: "tmpfs"})
	before := rig.Do(t, "find", first.Rootfs).OK()
	s.Run(first, "--session", "s").OK()
	s.Run(second).OK()
	rig.Do(t, "find", first.Rootfs).Prints(before)
	s.expectSessions("s:unapplied")
	s.session("diff", "--name-status", "s").Prints("A\t/made")
}

func TestASessionThatCouldExposeTheRealDirectoryIsRefused(t *testing.T) {
	s := newSessionRig(t, sessionPolicy)
	s.Run(rig.NewBundle(t, "true").Bind(s.project, "/worksapce")).Fails("no bind mount at /workspace")
	s.Run(rig.NewBundle(t, "true").Bind(s.project+"/main.go", "/workspace")).Fails("single file")
	s.Run(s.bundle("true").Bind(s.project, "/again")).Fails("could write the real")
	s.Run(s.bundle("true").Bind(s.project+"/docs", "/workspace/docs")).Fails("could write the real")
	s.Run(s.bundle("true").Bind(s.project, "/again", "ro")).OK()

	mountAt := func(source, target string) {
		rig.Must(t, os.MkdirAll(target, 0o755))
		rig.Must(t, unix.Mount(source, target, "", unix.MS_BIND, ""))
		t.Cleanup(func() { _ = unix.Unmount(target, unix.MNT_DETACH) })
	}
	holder := rig.TempDir(t)
	mountAt(s.project, holder+"/alias")
	s.Run(s.bundle("true").Bind(holder+"/alias", "/again")).Fails("could write the real")
	s.Run(s.bundle("true").Bind(holder, "/holder", "rbind", "ro")).Fails("could write the real")
	mountAt(rig.TempDir(t), s.project+"/docs")
	s.agent("true").Fails("has a mount at " + s.project + "/docs")
	s.expectSessions("")
}

func TestResumeContinuesASessionInOneSandboxAtATime(t *testing.T) {
	s := newSessionRig(t, sessionPolicy)
	s.agent("echo first >notes", "--session", "s").OK()
	s.agent("true", "--session", "s").Fails("--resume")
	s.agent("true", "--session", "../s").Fails("can't name a session")
	s.Run(rig.NewBundle(t, "true").Bind(rig.TempDir(t), "/workspace"), "--session", "s", "--resume").Fails("other host directories")

	annotated := s.bundle("sleep 1000")
	annotated.Spec.Annotations = map[string]string{"io.agentrun.session": "s", "io.agentrun.resume": "true"}
	c := s.Start(annotated)
	s.agent("true", "--session", "s", "--resume").Fails("is running in container " + c.ID)
	c.Shell("cat notes").Prints("first")
	s.session("diff", "--name-status", c.ID).Prints("A\t/workspace/notes")
}

func TestADataFolderOnAnOverlayIsNamedAsTheCause(t *testing.T) {
	s := newSessionRig(t, sessionPolicy)
	data := rig.TempDir(t)
	layers := rig.Tree(t, map[string]string{"lower/f": "", "upper/f": "", "work/f": ""})
	rig.Must(t, unix.Mount("overlay", data, "overlay", 0, strings.ReplaceAll("lowerdir=@/lower,upperdir=@/upper,workdir=@/work", "@", layers)))
	t.Cleanup(func() { _ = unix.Unmount(data, unix.MNT_DETACH) })
	s.With("--data-dir", data).Run(s.bundle("true")).Fails("can't hold an upper layer", "--data-dir")
}
