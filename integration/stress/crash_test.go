package stress

import (
	"path/filepath"
	"testing"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/agentrun/agentrun/tests/rig"
)

// crashes lists what is killed, and how often in a full run.
var crashes = []struct {
	name  string
	kills int
	round func(*lab, *killer)
}{
	{"create", 180, crashCreate},
	{"create in a pod", 40, crashCreateInPod},
	{"create --resume", 60, crashResume},
	{"start", 50, crashStart},
	{"run", 70, crashRun},
	{"exec", 50, crashExec},
	{"delete", 100, crashDelete},
	{"delete in a pod", 20, crashDeleteInPod},
	{"policy update", 60, crashUpdate},
	{"session snapshot", 40, crashSnapshot},
	{"session fork", 40, crashFork},
	{"session rollback", 30, crashRollback},
	{"session apply", 40, crashApply},
	{"session rm", 20, crashRemove},
	{"session prune", 20, crashPrune},
	{"gate in create", 30, crashHelperInCreate("gate")},
	{"gate in use", 30, crashHelperInUse("gate")},
	{"supervisor in create", 40, crashHelperInCreate("supervisor")},
	{"supervisor in use", 30, crashHelperInUse("supervisor")},
	{"keeper in create", 30, crashHelperInCreate("keeper")},
	{"dockerd", 20, crashDockerd},
}

func TestCrashes(t *testing.T) {
	landed, rounds := 0, 0
	for _, crash := range crashes {
		t.Run(crash.name, func(t *testing.T) {
			l := newLab(t)
			k := &killer{t: t, random: l.random}
			rounds += k.repeat(sized((crash.kills+19)/20, crash.kills), func() {
				l.join(l.random.IntN(2) == 0)
				crash.round(l, k)
			})
			landed += k.landed
		})
	}
	t.Logf("%d kills landed in %d rounds", landed, rounds)
}

// useIfPossible does what an engine might that missed the failure of a create.
// It reports whether the agent ran.
func (l *lab) useIfPossible(c *rig.Container) bool {
	l.t.Helper()
	l.plain.Do("list").Says("ID").OK()
	l.tryEscape(c)
	started := c.Do("start").Code == 0
	if started {
		c.Await(workDone)
	}
	return started
}

func crashCreate(l *lab, k *killer) {
	c := l.agent()
	c.Process = k.crash(c.Command("create"))
	ran := l.useIfPossible(c)
	if l.finish(c); ran {
		l.expectWorkKept(c.ID, c.Stdout())
	}
}

func crashResume(l *lab, k *killer) {
	session, work := l.stoppedSession()
	c := l.agent()
	c.Process = k.crash(c.Command("create", "--session", session, "--resume"))
	if l.useIfPossible(c) {
		work = c.Stdout()
	}
	l.finish(c)
	l.expectWorkKept(session, work)
}

func crashStart(l *lab, k *killer) {
	c := l.agent()
	c.Launch("create").Wait().OK()
	k.crash(l.plain.Command("start", c.ID))
	// Init may have been let go with nobody to hear it, and then it exits.
	c.Do("start")
	rig.Eventually(l.t, "the agent to work or to stop", func() bool {
		_, done := workOf(c.Stdout())
		return done || c.State().Status == specs.StateStopped
	})
	l.finishKeepingAnyWork(c)
}

// A random kill seldom finds this moment, so the test plays the killed start's part.
func TestCrashesOfStartJustAfterItLetsInitGo(t *testing.T) {
	l := newLab(t)
	// This hook keeps init from its program until the second start is waiting.
	l.bundle.Spec.Hooks = &specs.Hooks{StartContainer: []specs.Hook{{Path: "/bin/sleep", Args: []string{"sleep", "0.5"}}}}
	c := l.agent()
	c.Launch("create").Wait().OK()
	rig.ReadFile(t, filepath.Join(l.plain.Root, c.ID, "libcontainer", c.ID, "exec.fifo"))
	c.Do("start").Fails("already running")
	c.Await(workDone)
	c.AwaitStatus(specs.StateRunning)
	c.Do("start").Fails("already running")
	c.Do("delete").Fails("not stopped")
	l.finishKeepingAnyWork(c)
}

func crashRun(l *lab, k *killer) {
	c := l.container(l.runtime, l.escapeScript()+workScript)
	c.Process = k.crash(c.Command("run"))
	l.tryEscape(c)
	l.finishKeepingAnyWork(c)
}

func (l *lab) finishKeepingAnyWork(c *rig.Container) {
	l.t.Helper()
	l.finish(c)
	if _, done := workOf(c.Stdout()); done {
		l.expectWorkKept(c.ID, c.Stdout())
	}
}

func crashExec(l *lab, k *killer) {
	c := l.startAgent()
	exec := k.crash(l.plain.Command("exec", c.ID, "sh", "-c", l.escapeScript()))
	l.expectServed(c, l.api)
	l.finishKeepingAnyWork(c)
	l.expectSealed(exec.Stdout())
}

func crashDelete(l *lab, k *killer) {
	c := l.startAgent()
	k.crash(l.plain.Command("delete", "--force", c.ID))
	l.tryEscape(c)
	l.finishKeepingAnyWork(c)
}

// besideMate plays a round in a network that another agent shares, as in a pod.
// That one must keep its rules, its gate and its credential.
func (l *lab) besideMate(round func() *rig.Container) {
	l.t.Helper()
	l.join(true)
	mate := l.startAgent()
	c := round()
	c.Do("delete", "--force").OK()
	l.expectSealed(c.Stdout())
	l.expectEnterable(mate)
	l.expectServed(mate, l.api)
	l.finish(mate)
}

func crashCreateInPod(l *lab, k *killer) {
	l.besideMate(func() *rig.Container {
		c := l.agent()
		c.Process = k.crash(c.Command("create"))
		l.useIfPossible(c)
		return c
	})
}

func crashDeleteInPod(l *lab, k *killer) {
	l.besideMate(func() *rig.Container {
		c := l.startAgent()
		k.crash(l.plain.Command("delete", "--force", c.ID))
		return c
	})
}

func crashUpdate(l *lab, k *killer) {
	c, wider := l.startAgent(), l.widerPolicy()
	k.crash(l.plain.Command("policy", "update", c.ID, wider))
	l.expectEnterable(c)
	l.expectServed(c, l.api) // Both policies allow it.
	if l.random.IntN(2) == 0 {
		l.plain.Do("policy", "update", c.ID, wider).OK()
		l.expectServed(c, l.later)
	} else {
		l.plain.Do("policy", "update", c.ID, l.plain.PolicyDir+"/lab.yaml").OK()
		c.Exec("probe", "http", l.url(l.later)).Fails("no such host")
	}
	l.finish(c)
}
