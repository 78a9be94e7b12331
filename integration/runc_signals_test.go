package integration

import (
	"fmt"
	"os"
	"syscall"
	"testing"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/agentrun/agentrun/tests/rig"
)

// signalReporter prints the name of each signal that it gets, and exits 7 on TERM.
const signalReporter = `
	for name in HUP INT QUIT USR1 USR2; do trap "echo got $name" $name; done
	trap 'exit 7' TERM
	echo ready
	while :; do sleep 0.05; done`

func TestRuncKillTakesNamesAndNumbers(t *testing.T) {
	likeRunc(t, func(t *testing.T, rt *rig.Runtime) {
		c := rt.Start(rig.ShellBundle(t, signalReporter))
		c.Await("ready")
		for spelling, name := range map[string]string{"SIGUSR1": "USR1", "usr2": "USR2", "1": "HUP"} {
			rt.Do("kill", c.ID, spelling).Prints("")
			c.Await("got " + name)
		}
		rt.Do("kill", c.ID, "SIGNOTHING").Exits(1).Says("SIGNOTHING")

		c.Do("kill").OK()
		c.AwaitStatus(specs.StateStopped)
		c.Do("kill").Exits(1).Says("container not running")
		rt.Do("kill", "--all", c.ID, "KILL").Prints("")
	})
}

// In a pod, init's death doesn't end the container's other processes.
func TestRuncKillEndsEveryProcessInASharedPidNamespace(t *testing.T) {
	likeRunc(t, func(t *testing.T, rt *rig.Runtime) {
		owner := rt.Start(rig.NewBundle(t))
		b := rig.ShellBundle(t, "sleep 3600 & echo ready; wait").Join(specs.PIDNamespace, fmt.Sprintf("/proc/%d/ns/pid", owner.State().Pid))
		c := rt.Start(b)
		c.Await("ready")
		rt.Do("kill", "--all", c.ID, "KILL").OK()
		rig.Eventually(t, "every process to end", func() bool { return len(processesOf(c)) == 0 })
		owner.Exec("true").OK()
	})
}

func TestRuncKillEndsAPausedContainer(t *testing.T) {
	likeRunc(t, func(t *testing.T, rt *rig.Runtime) {
		c := rt.Start(rig.NewBundle(t))
		c.Do("pause").OK()
		c.Stop()
	})
}

func TestRuncForegroundForwardsSignals(t *testing.T) {
	likeRunc(t, func(t *testing.T, rt *rig.Runtime) {
		run := rt.Container(rig.ShellBundle(t, signalReporter)).Launch("run")
		exec := rig.Spawn(t, rt.Command("exec", rt.Start(rig.NewBundle(t)).ID, "sh", "-c", signalReporter))
		for _, p := range []*rig.Process{run, exec} {
			p.Await("ready")
			for signal, name := range map[syscall.Signal]string{syscall.SIGHUP: "HUP", syscall.SIGINT: "INT", syscall.SIGQUIT: "QUIT", syscall.SIGUSR1: "USR1"} {
				rig.Must(t, p.Cmd.Process.Signal(signal))
				p.Await("got " + name)
			}
			rig.Must(t, p.Cmd.Process.Signal(syscall.SIGTERM))
			p.Wait().Exits(7)
		}
	})
}

func TestRuncDeathBySignalExits128PlusItsNumber(t *testing.T) {
	likeRunc(t, func(t *testing.T, rt *rig.Runtime) {
		c := rt.Container(rig.NewBundle(t))
		c.Launch("run")
		c.AwaitStatus(specs.StateRunning)
		c.Shell("kill -USR1 $$").Exits(128 + int(syscall.SIGUSR1))
		rt.Do("kill", c.ID, "KILL").OK()
		c.Wait().Exits(128 + int(syscall.SIGKILL))
		rt.CheckNothingLeft()
	})
}

func TestAProgramCannotHideFromKillByEndingItsFirstThread(t *testing.T) {
	t.Parallel()
	rt := rig.NewRuntime(t)
	for _, end := range [][]string{{"kill", "KILL"}, {"delete", "--force"}} {
		c := rt.Start(rig.NewBundle(t, "probe", "headless"))
		c.Await("headless")
		state := c.State()
		if state.Status != specs.StateRunning {
			t.Fatalf("its status is %s", state.Status)
		}
		rt.Do(end[0], state.ID, end[1]).OK()
		rig.Eventually(t, "its last thread ends", func() bool {
			threads, _ := os.ReadDir(fmt.Sprintf("/proc/%d/task", state.Pid))
			return len(threads) <= 1
		})
	}
}
