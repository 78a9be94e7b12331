package integration

import (
	"testing"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/agentrun/agentrun/tests/rig"
)

// terminalDialogue reports its terminal, waits for it to have 30 rows, and answers a line.
const terminalDialogue = `
	until [ "$(stty size 2>&1)" = "24 80" ]; do sleep 0.02; done
	echo "on $(tty)"
	until [ "$(stty size)" = "30 100" ]; do sleep 0.02; done
	echo resized
	read -r name; echo "hello $name"
	exit 5`

func holdTerminalDialogue(term *rig.Terminal) {
	term.Await("on /dev/pts/")
	term.Resize(30, 100)
	term.Await("resized\r\n")
	term.Type("world\r")
	term.Await("hello world\r\n")
}

func TestRuncRunOnTheCallersTerminal(t *testing.T) {
	likeRunc(t, func(t *testing.T, rt *rig.Runtime) {
		_, untouched := rig.SpawnOnTerminal(t, rt.Command("--version"))
		b := rig.ShellBundle(t, "test -c /dev/console || exit;"+terminalDialogue)
		b.Spec.Process.Terminal = true
		run, term := rig.SpawnOnTerminal(t, rt.Container(b).Command("run"))
		holdTerminalDialogue(term)
		run.Wait().Exits(5)
		wantSame(t, "the terminal's modes afterwards", term.Modes(), untouched.Modes())
	})
}

func TestRuncExecOnTheCallersTerminal(t *testing.T) {
	likeRunc(t, func(t *testing.T, rt *rig.Runtime) {
		c := rt.Start(rig.NewBundle(t))
		exec, term := rig.SpawnOnTerminal(t, rt.Command("exec", "-t", c.ID, "sh", "-c", terminalDialogue))
		holdTerminalDialogue(term)
		exec.Wait().Exits(5)

		exec, term = rig.SpawnOnTerminal(t, rt.Command("exec", "--tty", c.ID, "sh", "-c", "read -r line; echo got $line; exec sleep 3600"))
		term.Type("keys\r")
		term.Await("got keys")
		term.Type("\x03")
		exec.Wait().Exits(130)
	})
}

func TestRuncConsoleSocket(t *testing.T) {
	likeRunc(t, func(t *testing.T, rt *rig.Runtime) {
		socket := rig.NewDescriptorSocket(t)
		b := rig.ShellBundle(t, "("+terminalDialogue+"); exec sleep 3600")
		b.Spec.Process.Terminal, b.Spec.Process.ConsoleSize = true, &specs.Box{Height: 24, Width: 80}
		c := rt.Create(b, "--console-socket", socket.Path)
		term := rig.WatchTerminal(t, socket.Receive())
		c.Do("start").OK()
		holdTerminalDialogue(term)

		process := *b.Spec.Process
		process.Args = []string{"sh", "-c", terminalDialogue}
		c.Do("exec", "--detach", "--console-socket", socket.Path, "--process", writeProcessFile(t, process)).OK()
		holdTerminalDialogue(rig.WatchTerminal(t, socket.Receive()))
		c.Shell("test -t 0").Exits(1)
	})
}

func TestRuncTerminalAndConsoleSocketGoTogether(t *testing.T) {
	likeRunc(t, func(t *testing.T, rt *rig.Runtime) {
		b := rig.NewBundle(t)
		rt.Container(b).Launch("create", "--console-socket", rig.NewDescriptorSocket(t).Path).Wait().Exits(1).Says("console")
		b.Spec.Process.Terminal = true
		rt.Container(b).Launch("create").Wait().Exits(1).Says("console")
		rt.Container(b).Launch("create", "--console-socket", "/absent").Wait().Exits(1).Says("/absent")
		rt.CheckNothingLeft()
	})
}
