package integration

import (
	"testing"

	"github.com/agentrun/agentrun/tests/rig"
)

func TestASessionThroughDocker(t *testing.T) {
	s := newSessionRig(t, sessionPolicy)
	d := rig.NewDocker(t).WithPolicy(sessionPolicy)
	s.Runtime = d.Runtime
	s.onHost("chown -R 1000:1000 .").OK()

	id := d.Run("--user", "1000:1000", "-v", s.project+":/workspace", rig.Busybox,
		"sh", "-c", "rm -rf /workspace/*; echo new >/workspace/notes; hostname").OK()
	s.onHost("ls").Prints("docs\nmain.go")
	s.session("diff", "--name-status", id).Prints("D\t/workspace/docs/guide.md\nD\t/workspace/main.go\nA\t/workspace/notes")
	s.session("apply", "--yes", id, "notes").OK()
	s.onHost("stat -c '%n %u' *").Prints("docs 1000\nmain.go 1000\nnotes 1000")
	s.session("rm", "--yes", id).OK()

	d.Run("-v", s.project+":/worksapce", rig.Busybox, "true").Fails("no bind mount at /workspace")
	d.WithPolicy("version: 1\nfilesystem: {overlay: [/]}\n").Run(rig.Busybox, "true").Fails("an engine's rootfs")
}

func TestADockerContainerKeepsItsSessionAcrossRestarts(t *testing.T) {
	s := newSessionRig(t, sessionPolicy)
	d := rig.NewDocker(t).WithPolicy(sessionPolicy)
	s.Runtime = d.Runtime
	id := d.Start("-v", s.project+":/workspace", "-w", "/workspace", rig.Busybox, "sleep", "1000")
	d.Do("exec", id, "sh", "-c", "echo one >main.go").OK()
	s.session("snapshot", id[:12], "one").OK()
	d.Do("exec", id, "sh", "-c", "echo two >main.go").OK()
	d.Do("restart", "-t", "0", id).OK()
	d.Do("exec", id, "cat", "main.go").Prints("two")
	s.session("apply", "--yes", id).Fails("is running")

	copied := rig.TempDir(t) + "/main.go"
	d.Do("cp", id+":/workspace/main.go", copied).OK()
	rig.Do(t, "cat", copied).Prints("old")

	d.Do("stop", "-t", "0", id).OK()
	s.session("rollback", id, "one").OK()
	d.Do("start", id).OK()
	d.Do("exec", id, "cat", "main.go").Prints("one")
}

func TestAnAgentsCommitsComeOutOfDocker(t *testing.T) {
	s := newSessionRig(t, sessionPolicy)
	d := rig.NewDocker(t).WithPolicy(sessionPolicy)
	s.Runtime = d.Runtime
	const git = "git -c user.name=test -c user.email=test@example.com "
	s.onHost("git init -qb main; git add .; " + git + "commit -qm first").OK()
	id := d.Run("-v", s.project+":/workspace", "-w", "/workspace", d.Debian(), "sh", "-ec",
		"git checkout -qb fix; git mv docs manual; "+git+"commit -qm moved; git remote add x y; cat /etc/hostname").OK()

	s.session("apply", "--yes", "--commits-only", id).Says("refs/agentrun/" + id).OK()
	s.onHost("ls; git remote; git merge -q $(git for-each-ref --format='%(refname)' refs/agentrun); ls").Prints("docs\nmain.go\nmain.go\nmanual")
	s.session("apply", "--yes", id).Exits(3).Says("held back: /workspace/.git/config")
}
