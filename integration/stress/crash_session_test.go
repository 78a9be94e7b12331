package stress

import (
	"slices"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/agentrun/agentrun/session"
	"github.com/agentrun/agentrun/tests/rig"
)

// stoppedSession returns a new session, and the output of the agent that worked in it.
func (l *lab) stoppedSession() (name, work string) {
	l.t.Helper()
	c := l.container(l.plain.With("--policy", "viewer"), workScript)
	return c.ID, c.Launch("run").Wait().OK()
}

// session describes a session, or returns nil. No session may be unreadable.
func (l *lab) session(name string) (found *session.Info) {
	l.t.Helper()
	var infos []session.Info
	l.plain.Do("session", "list", "--format", "json").JSON(&infos)
	for _, info := range infos {
		if info.State == session.StateUnreadable {
			l.t.Fatalf("session %s is unreadable: %s", info.Name, info.Problem)
		}
		if info.Name == name {
			found = &info
		}
	}
	return found
}

// crashBesideAgent kills a command that freezes a running agent, which must not stay frozen.
func (l *lab) crashBesideAgent(k *killer, verb, argument string) *rig.Container {
	l.t.Helper()
	c := l.startAgent()
	k.crash(l.plain.Command("session", verb, c.ID, c.ID+argument))
	c.AwaitStatus(specs.StateRunning)
	l.expectEnterable(c)
	return c
}

func crashSnapshot(l *lab, k *killer) {
	c := l.crashBesideAgent(k, "snapshot", "-tag")
	tag := c.ID + "-tag"
	if !slices.Contains(l.session(c.ID).Snapshots, tag) {
		l.plain.Do("session", "snapshot", c.ID, tag).OK()
	}
	later := c.Shell(workScript).OK()
	l.finish(c)
	l.expectWorkKept(c.ID, later)
	l.plain.Do("session", "rollback", c.ID, tag).OK()
	l.expectWorkKept(c.ID, c.Stdout())
}

func crashFork(l *lab, k *killer) {
	c := l.crashBesideAgent(k, "fork", "-fork")
	fork := c.ID + "-fork"
	if l.session(fork) == nil {
		l.plain.Do("session", "fork", c.ID, fork).OK()
	}
	later := c.Shell(workScript).OK()
	l.finish(c)
	l.expectWorkKept(c.ID, later)
	l.expectWorkKept(fork, c.Stdout())
}

func crashRollback(l *lab, k *killer) {
	name, first := l.stoppedSession()
	l.plain.Do("session", "snapshot", name, "first").OK()
	second := l.resume(name, workScript)
	k.crash(l.plain.Command("session", "rollback", name, "first"))
	if unchanged, _ := workOf(second); l.sessionFiles(name) != unchanged {
		l.expectWorkKept(name, first)
	}
	l.plain.Do("session", "rollback", name, "first").OK()
	l.expectWorkKept(name, first)
	l.expectNothingLeft()
}

func crashApply(l *lab, k *killer) {
	name, work := l.stoppedSession()
	want, _ := workOf(work)
	k.crash(l.plain.Command("session", "apply", "--yes", name))
	l.expectWholeFiles(want)
	l.plain.Do("session", "apply", "--yes", name).OK()
	if got := l.hostFiles(); got != want {
		l.t.Fatalf("after a second apply the host has %s\nwant %s", got, want)
	}
	l.expectWorkKept(name, work)
	l.expectNothingLeft()
	l.plain.Do("session", "rm", name).OK()
	l.resetWorkspace()
}

// expectWholeFiles checks that an apply that was cut short left each of the
// host's files as it was, or as the agent wrote it. Hidden ones are its own.
func (l *lab) expectWholeFiles(work string) {
	l.t.Helper()
	files := l.hostFiles()
	for file := range strings.FieldsSeq(files) {
		if !strings.Contains(originalFiles+work, file) && !strings.Contains("/"+file, "/.") {
			l.t.Fatalf("the host has %s, which nobody wrote", file)
		}
	}
	if !strings.Contains(files, "edited=") || !strings.Contains(files, "kept=") {
		l.t.Fatalf("the host lost a file: it has %s", files)
	}
}

// forkedSession returns a session that shares its layers with a fork.
func (l *lab) forkedSession() (parent, fork, work string) {
	l.t.Helper()
	parent, work = l.stoppedSession()
	l.plain.Do("session", "fork", parent, parent+"-fork").OK()
	return parent, parent + "-fork", work
}

func crashRemove(l *lab, k *killer) {
	parent, fork, work := l.forkedSession()
	later := l.resume(parent, workScript)
	k.crash(l.plain.Command("session", "rm", "--yes", parent))
	if l.session(parent) != nil {
		l.expectWorkKept(parent, later)
	}
	l.expectWorkKept(fork, work)
	l.expectAllSpaceFreed()
}

func crashPrune(l *lab, k *killer) {
	parent, fork, work := l.forkedSession()
	// With its work undone, the parent is for pruning.
	l.resume(parent, "cd /workspace; rm -r work-*; echo original >edited; echo original >removed")
	k.crash(l.plain.Command("session", "prune"))
	l.expectWorkKept(fork, work)
	l.expectAllSpaceFreed()
}

// expectAllSpaceFreed checks that no debris of a killed command is beyond prune's reach.
func (l *lab) expectAllSpaceFreed() {
	l.t.Helper()
	l.plain.Do("session", "prune", "--all", "--yes").OK()
	rig.Do(l.t, rig.Probe(), "files", l.plain.DataDir+"/sessions").Prints("")
	l.expectNothingLeft()
}
