package rig

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/unix"
)

// daemon is a server that outlives the test which first needed it.
type daemon struct {
	cmd  *exec.Cmd
	log  string
	done chan struct{}
}

// startDaemon starts a server and waits until it is ready. It is stopped after the last test.
func startDaemon(cmd *exec.Cmd, ready func() bool) (*daemon, error) {
	log, err := os.CreateTemp(WorldDir(), filepath.Base(cmd.Path)+"-*.log")
	if err != nil {
		return nil, err
	}
	defer log.Close()
	cmd.Stdout, cmd.Stderr = log, log
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	d := &daemon{cmd: cmd, log: log.Name(), done: make(chan struct{})}
	go func() {
		_ = cmd.Wait() // Its log says why it ended.
		close(d.done)
	}()
	AtExit(d.stop)
	if !poll(func() bool { return d.ended() || ready() }) || d.ended() {
		said, _ := os.ReadFile(d.log)
		return nil, fmt.Errorf("%s didn't come up:\n%s", cmd.Path, said[max(0, len(said)-8000):])
	}
	return d, nil
}

func (d *daemon) ended() bool {
	select {
	case <-d.done:
		return true
	default:
		return false
	}
}

func (d *daemon) stop() {
	_ = d.cmd.Process.Signal(syscall.SIGTERM) // It may have ended already.
	if !poll(d.ended) {
		_ = d.cmd.Process.Kill()
		<-d.done
	}
}

// mountDisk puts an empty folder of a real file system at a path in the
// world's overlays, which can't hold another overlay's upper layer.
func mountDisk(target string) error {
	source, err := os.MkdirTemp(WorldDir(), "disk")
	if err != nil {
		return err
	}
	if err := errors.Join(os.Chmod(source, 0o755), os.MkdirAll(target, 0o755)); err != nil {
		return err
	}
	return mount(source, target, "", unix.MS_BIND, "")
}
