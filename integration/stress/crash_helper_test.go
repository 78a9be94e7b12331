package stress

import (
	"strings"

	"golang.org/x/sys/unix"

	"github.com/agentrun/agentrun/tests/rig"
)

// killHelper kills the helper of the one sandbox that there is, if it has one yet.
func killHelper(role string) func() bool {
	return func() bool {
		for pid, name := range rig.Helpers() {
			if name == "agentrun:"+role {
				return unix.Kill(pid, unix.SIGKILL) == nil
			}
		}
		return false
	}
}

func crashHelperInCreate(role string) func(*lab, *killer) {
	return func(l *lab, k *killer) {
		c := l.agent()
		c.Process, _ = k.during(c.Command("create"), killHelper(role))
		if l.useIfPossible(c) {
			l.expectRecovery(c)
		}
		l.finishKeepingAnyWork(c)
	}
}

func crashHelperInUse(role string) func(*lab, *killer) {
	return func(l *lab, k *killer) {
		c := l.startAgent()
		_, hit := k.during(l.plain.Command("exec", c.ID, "probe", "time-http", "20", l.url(l.api)), killHelper(role))
		l.expectEnterable(c)
		if hit {
			rig.Eventually(l.t, "the death to be on record", func() bool {
				return strings.Contains(l.plain.Do("audit", c.ID).OK(), "the gate died")
			})
		}
		if l.random.IntN(2) == 0 {
			l.expectRecovery(c)
		}
		l.finish(c)
	}
}

// expectRecovery checks that an update brings back a gate that may have died.
func (l *lab) expectRecovery(c *rig.Container) {
	l.t.Helper()
	l.plain.Do("policy", "update", c.ID, l.widerPolicy()).OK()
	l.expectServed(c, l.api)
}
