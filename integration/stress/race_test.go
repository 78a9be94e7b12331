package stress

import (
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/agentrun/agentrun/tests/rig"
)

// race starts commands, each up to gap after the last, and returns when all have
// ended by themselves.
func (l *lab) race(gap time.Duration, commands ...*exec.Cmd) (all, winners []*rig.Process) {
	l.t.Helper()
	for _, cmd := range commands {
		all = append(all, rig.Spawn(l.t, cmd))
		time.Sleep(time.Duration(l.random.Float64() * float64(gap)))
	}
	for _, p := range all {
		switch got := p.Wait(); {
		case got.Code == 0:
			winners = append(winners, p)
		case !p.Cmd.ProcessState.Exited() || strings.Contains(got.Stderr, "goroutine "):
			l.t.Fatalf("a racing command crashed: %s", got)
		}
	}
	return all, winners
}

func (l *lab) raceCopies(command func() *exec.Cmd, wantWinners int) *rig.Process {
	l.t.Helper()
	all, winners := l.race(0, command(), command(), command(), command())
	if len(winners) != wantWinners {
		for _, p := range all {
			l.t.Log(p.Wait())
		}
		l.t.Fatalf("%d of them succeeded, want %d", len(winners), wantWinners)
	}
	return winners[0]
}

func TestLoadOfIdenticalCallsOnOneIDActsOnce(t *testing.T) {
	l := newLab(t)
	for round := range sized(2, 100) {
		l.join(round%2 == 0)
		c := l.agent()
		c.Process = l.raceCopies(func() *exec.Cmd { return c.Command("create") }, 1)
		l.raceCopies(func() *exec.Cmd { return l.plain.Command("start", c.ID) }, 1)
		c.Await(workDone)
		l.expectServed(c, l.api)
		if live := l.tokens.Live(); len(live) != 2 {
			t.Fatalf("want one token for each credential, not %q", live)
		}
		l.raceCopies(func() *exec.Cmd { return l.plain.Command("session", "snapshot", c.ID, "tag") }, 1)
		l.raceCopies(func() *exec.Cmd { return l.plain.Command("delete", "--force", c.ID) }, 4)
		l.expectNothingLeft()
		l.expectSealed(c.Stdout())
		l.expectWorkKept(c.ID, c.Stdout())
	}
}

func TestLoadOfMixedCallsOnOneIDIsSafe(t *testing.T) {
	l := newLab(t)
	for round := range sized(6, 300) {
		l.join(l.random.IntN(2) == 0)
		c := l.agent()
		if round%3 > 0 {
			c.Launch("create").Wait().OK()
		}
		calls := []*exec.Cmd{
			c.Command("create"),
			c.Command("run", "--detach"),
			l.plain.Command("start", c.ID),
			l.plain.Command("exec", c.ID, "sh", "-c", l.escapeScript()),
			l.plain.Command("kill", c.ID, "KILL"),
			l.plain.Command("delete", c.ID),
			l.plain.Command("delete", "--force", c.ID),
			l.plain.Command("state", c.ID),
			l.plain.Command("update", "--pids-limit", "100", c.ID),
			l.plain.Command("policy", "update", c.ID, l.widerPolicy()),
			l.plain.Command("session", "snapshot", c.ID, "tag"),
		}
		l.random.Shuffle(len(calls), func(i, j int) { calls[i], calls[j] = calls[j], calls[i] })
		all, _ := l.race(time.Duration(l.random.IntN(30))*time.Millisecond, calls[:6]...)
		c.Do("delete", "--force").OK()
		l.expectNothingLeft()
		if c.Process != nil {
			all = append(all, c.Process)
		}
		var output string
		for _, p := range all {
			output += p.Stdout()
		}
		l.expectSealed(output)
		l.session(c.ID)
	}
}
