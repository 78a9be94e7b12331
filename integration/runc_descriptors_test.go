package integration

import (
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"github.com/agentrun/agentrun/tests/rig"
)

// passFiles gives a command descriptors 3 and up, from which these contents can be read.
func passFiles(t *testing.T, cmd *exec.Cmd, contents ...string) *exec.Cmd {
	t.Helper()
	for _, content := range contents {
		file, err := os.Open(rig.WriteFile(t, filepath.Join(rig.TempDir(t), "passed"), content+"\n"))
		rig.Must(t, err)
		t.Cleanup(func() { file.Close() })
		cmd.ExtraFiles = append(cmd.ExtraFiles, file)
	}
	return cmd
}

const readPassedFiles = `for fd in 3 4 5 6 7 8 9; do cat <&$fd; done 2>/dev/null; true`

func TestRuncPreserveFdsPassesJustThatMany(t *testing.T) {
	likeRunc(t, func(t *testing.T, rt *rig.Runtime) {
		run := rt.Container(rig.ShellBundle(t, readPassedFiles)).Command("run", "--preserve-fds", "2")
		rig.Spawn(t, passFiles(t, run, "three", "four", "five")).Wait().Prints("three\nfour")

		exec := rt.Command("exec", "--preserve-fds", "1", rt.Start(rig.NewBundle(t)).ID, "sh", "-c", readPassedFiles)
		rig.Spawn(t, passFiles(t, exec, "three", "four")).Wait().Prints("three")
	})
}

func TestRuncPreserveFdsRefusesDescriptorsThatWereNotPassed(t *testing.T) {
	t.Parallel()
	// Those numbers would be the runtime's own descriptors.
	rig.NewRuntime(t).Run(rig.NewBundle(t, "true"), "--preserve-fds", "2").Exits(1).Says("preserve")
}

func TestRuncSocketActivation(t *testing.T) {
	likeRunc(t, func(t *testing.T, rt *rig.Runtime) {
		run := rt.Container(rig.ShellBundle(t, `echo $LISTEN_FDS $LISTEN_PID;`+readPassedFiles)).Command("run", "--preserve-fds", "1")
		activated := exec.Command("sh", append([]string{"-c", `LISTEN_FDS=2 LISTEN_PID=$$ exec "$@"`, "sh"}, run.Args...)...)
		rig.Spawn(t, passFiles(t, activated, "three", "four", "five", "six")).Wait().Prints("2 1\nthree\nfour\nfive")
	})
}

func TestRuncPidfdSocket(t *testing.T) {
	likeRunc(t, func(t *testing.T, rt *rig.Runtime) {
		socket := rig.NewDescriptorSocket(t)
		kill := func() {
			pidfd := socket.Receive()
			defer pidfd.Close()
			rig.Must(t, unix.PidfdSendSignal(int(pidfd.Fd()), unix.SIGKILL, nil, 0))
		}
		c := rt.Start(rig.NewBundle(t), "--pidfd-socket", socket.Path)
		other := rt.Start(rig.NewBundle(t))
		kill()
		c.AwaitStatus(specs.StateStopped)

		exec := rig.Spawn(t, rt.Command("exec", "--pidfd-socket", socket.Path, other.ID, "sh", "-c", "echo ready; exec sleep 3600"))
		exec.Await("ready")
		kill()
		exec.Wait().Exits(137)
	})
}

func TestRuncNotifiesSystemd(t *testing.T) {
	likeRunc(t, func(t *testing.T, rt *rig.Runtime) {
		for _, verbs := range []string{"run --detach", "create, start", "run"} {
			path := filepath.Join(rig.TempDir(t), "notify")
			systemd, err := net.ListenUnixgram("unixgram", &net.UnixAddr{Name: path})
			rig.Must(t, err)
			defer systemd.Close()
			asService := func(cmd *exec.Cmd) *rig.Process {
				cmd.Env = append(os.Environ(), "NOTIFY_SOCKET="+path)
				return rig.Spawn(t, cmd)
			}

			c := rt.Container(rig.ShellBundle(t, `probe send unixgram "$NOTIFY_SOCKET" READY=1 && exec sleep 3600`))
			var notifier *rig.Process
			switch verbs {
			case "run --detach":
				notifier = asService(c.Command("run", "--detach"))
			case "create, start":
				asService(c.Command("create")).Wait().OK()
				notifier = asService(rt.Command("start", c.ID))
			case "run":
				notifier = asService(c.Command("run"))
			}

			var told []string
			for {
				message, barrier := rig.ReceiveMessage(t, systemd)
				told = append(told, strings.Fields(message)...)
				if barrier != nil {
					barrier.Close()
					break
				}
			}
			mainPid := c.State().Pid
			if verbs == "run" {
				mainPid = notifier.Cmd.Process.Pid
				rt.Do("kill", c.ID, "KILL").OK()
				notifier.Wait().Exits(137)
			} else {
				notifier.Wait().OK()
			}
			wantSame(t, verbs, told, []string{"READY=1", "MAINPID=" + strconv.Itoa(mainPid), "BARRIER=1"})
		}
	})
}
