//go:build guest

package guest_test

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/agentrun/agentrun/tests/rig"
)

func TestCheckpointBuildsOnAPreDumpAndRestoresInTheForeground(t *testing.T) {
	t.Parallel()
	c := rig.NewRuntime(t).Container(rig.ShellBundle(t, `n=42; trap 'echo "n=$n"; exit 7' TERM; echo ready; sleep 3600 </dev/zero & wait`))
	c.Launch("run").Await("ready")
	dir := rig.TempDir(t)
	first, second, work := dir+"/first", dir+"/second", dir+"/work"

	c.Do("checkpoint", "--pre-dump", "--image-path", first).OK()
	c.Do("checkpoint", "--image-path", second, "--parent-path", "../missing").Fails("invalid --parent-path")
	c.Do("checkpoint", "--image-path", second, "--parent-path", "../first", "--work-path", work, "--auto-dedup").OK()
	c.Wait()
	for _, path := range []string{second + "/parent/inventory.img", work + "/dump.log"} {
		_, err := os.Stat(path)
		rig.Must(t, err)
	}

	restore(c, first).Fails("with a full dump")
	pidFile := dir + "/pid"
	c.Launch("restore", "--image-path", second, "--pid-file", pidFile, "--manage-cgroups-mode", "full")
	rig.Eventually(t, "the pid file", func() bool { _, err := os.Stat(pidFile); return err == nil })
	c.Do("kill").OK()
	c.Wait().Exits(7).Says("n=42")
}

func TestCheckpointCarriesConnectionsAndLocksOnlyWhenAsked(t *testing.T) {
	t.Parallel()
	a := newAgent(t)
	c := rig.NewRuntime(t).Start(a.bundle())
	lock := fmt.Sprintf("probe syscall %d 8 %d", syscall.SYS_FLOCK, syscall.LOCK_EX|syscall.LOCK_NB)
	a.ok("exec 8>/dev/shm/lock && " + lock + " && mkfifo /dev/shm/to /dev/shm/from")
	a.ok("{ nc -l -p 7000 -e cat & } </dev/null >/dev/null 2>&1; until netstat -ltn | grep -q :7000; do :; done")
	a.ok("{ nc 127.0.0.1 7000 <>/dev/shm/to 1<>/dev/shm/from & } 2>/dev/null")
	const echo = "echo hello >/dev/shm/to; head -n1 /dev/shm/from"
	a.prints(echo, "hello")

	failed := rig.TempDir(t)
	c.Do("checkpoint", "--image-path", failed, "--file-locks").Fails("--tcp-established", failed+"/dump.log")
	if _, err := os.Stat(failed + "/agentrun.json"); err == nil {
		t.Error("a failed dump passes for a checkpoint")
	}
	a.prints(echo, "hello")

	flags := []string{"--tcp-established", "--file-locks"}
	restore(c, checkpoint(t, c, flags...), flags...).OK()
	a.prints(echo, "hello")
	a.fails(lock+" 8</dev/shm/lock", "EAGAIN")
}

func TestRestoreFetchesLazyPagesWhileTheCheckpointServesThem(t *testing.T) {
	t.Parallel()
	a := newAgent(t)
	rt, b := rig.NewRuntime(t), a.bundle()
	original := rt.Start(b)
	a.ok("remembered=42")

	listener, err := net.Listen("tcp", "127.0.0.1:0")
	rig.Must(t, err)
	port := fmt.Sprint(listener.Addr().(*net.TCPAddr).Port)
	listener.Close()
	ready, readyWriter, err := os.Pipe()
	rig.Must(t, err)
	defer ready.Close()
	images := rig.TempDir(t)
	command := rt.Command("checkpoint", "--image-path", images, "--lazy-pages", "--page-server", "127.0.0.1:"+port, "--status-fd", "3", original.ID)
	command.ExtraFiles = []*os.File{readyWriter}
	dump := rig.Spawn(t, command)
	readyWriter.Close()
	if _, err := ready.Read(make([]byte, 1)); err != nil {
		t.Fatal(dump.Wait())
	}

	daemon := rig.Spawn(t, exec.Command("criu", "lazy-pages", "--page-server", "--address", "127.0.0.1", "--port", port, "--images-dir", images))
	rig.Eventually(t, "CRIU's socket", func() bool { _, err := os.Stat(filepath.Join(images, "lazy-pages.socket")); return err == nil })
	restore(rt.Container(b), images, "--lazy-pages", "--manage-cgroups-mode", "ignore").OK()
	daemon.Wait().OK()
	dump.Wait().OK()
	a.prints("echo $remembered", "42")
}
