package stress

import (
	"math/rand/v2"
	"os/exec"
	"syscall"
	"testing"
	"time"

	"github.com/agentrun/agentrun/tests/rig"
)

// killer sends SIGKILL at a random moment of a command. It learns how long the
// command takes, so that the moments cover all of it on any machine.
type killer struct {
	t      *testing.T
	random *rand.Rand
	// span is zero until the command has run once, undisturbed.
	span time.Duration
	// landed counts the kills that found their victim while the command ran.
	landed int
	moment time.Duration
}

// crash runs a command and kills it, unless it ends first.
func (k *killer) crash(cmd *exec.Cmd) *rig.Process {
	k.t.Helper()
	p, hit := k.during(cmd, func() bool { return cmd.Process.Kill() == nil })
	// A process that has exited takes a signal too, until it is reaped.
	if status := cmd.ProcessState.Sys().(syscall.WaitStatus); !status.Signaled() {
		if p.Wait().OK(); hit {
			k.landed--
		}
	}
	return p
}

// during runs a command to its end. From a random moment on it calls kill, until
// that has found its victim.
func (k *killer) during(cmd *exec.Cmd, kill func() bool) (p *rig.Process, hit bool) {
	k.t.Helper()
	if k.moment = time.Hour; k.span > 0 {
		k.moment = time.Duration(k.random.Float64() * float64(k.span))
	}
	p = rig.Spawn(k.t, cmd)
	began, ended, outcome := time.Now(), make(chan struct{}), make(chan bool, 1)
	go func() {
		for wait := k.moment; ; wait = 500 * time.Microsecond {
			select {
			case <-ended:
				outcome <- false
				return
			case <-time.After(wait):
			}
			if kill() {
				outcome <- true
				return
			}
		}
	}()
	func() {
		defer close(ended)
		p.Wait()
	}()
	took := time.Since(began)
	if hit = <-outcome; hit {
		// The span creeps up until a kill comes too late, so the end is never spared.
		k.landed++
		k.span += k.span / 50
	} else {
		k.span = took
	}
	return p, hit
}

// repeat plays rounds until enough kills have landed, and returns how many it played.
func (k *killer) repeat(kills int, round func()) (rounds int) {
	defer func() {
		if k.t.Failed() {
			k.t.Logf("in round %d of -seed=%d, with the kill at %v of %v", rounds, *seed, k.moment, k.span)
		}
	}()
	for ; k.landed < kills; rounds++ {
		if rounds > 3*kills+20 {
			k.t.Fatalf("only %d kills landed", k.landed)
		}
		round()
	}
	k.t.Logf("%d kills landed in %d rounds, over about %v", k.landed, rounds, k.span.Round(time.Millisecond))
	return rounds
}
