package libsandbox

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"
)

var errAlreadyRunning = errors.New("cannot start an already running container")

// Start runs the program of a sandbox that was created.
func (s *Sandbox) Start() error {
	unlock, err := s.lock()
	if err != nil {
		return err
	}
	defer unlock()
	status, pid, err := s.observe()
	switch {
	case err != nil:
		return err
	case s.container == nil:
		return errors.Join(s.requireSealed(), ErrNotRunning)
	case status == specs.StateStopped:
		return errors.New("cannot start a container that has stopped")
	case status == specs.StateRunning:
		return errAlreadyRunning
	case status != specs.StateCreated:
		return fmt.Errorf("cannot start a container in the %s state", status)
	}
	if err := s.requireSealed(); err != nil {
		return err
	}
	defer s.watchForEarlierStart(pid)()
	if err = s.container.Exec(); err != nil && hasExeced(pid) {
		return errAlreadyRunning
	}
	return err
}

// libcontainer lets init go by opening a FIFO, and takes the container for
// running once it has removed that. A start that is killed in between leaves
// the FIFO with no writer, and the next would wait on it for ever.
//
// watchForEarlierStart ends such a wait, with an error from libcontainer.
func (s *Sandbox) watchForEarlierStart(pid int) (stop func()) {
	fifo := s.path(filepath.Join(libcontainerDir, s.id, "exec.fifo"))
	stopped := make(chan struct{})
	go func() {
		for {
			select {
			case <-stopped:
				return
			case <-time.After(100 * time.Millisecond):
			}
			if !hasExeced(pid) {
				continue
			}
			if writer, err := os.OpenFile(fifo, os.O_WRONLY|unix.O_NONBLOCK, 0); err == nil {
				writer.Close()
			}
		}
	}()
	return func() { close(stopped) }
}

// hasExeced reports whether init has become the container's program. It is
// born of a fork, and the kernel marks it so until its first execve.
func hasExeced(pid int) bool {
	const flagsField, forkedWithoutExec = 6, 0x40
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	// The program's name comes before the fields, and may hold anything.
	fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:])
	if len(fields) <= flagsField {
		return false
	}
	flags, err := strconv.ParseUint(string(fields[flagsField]), 10, 32)
	return err == nil && flags&forkedWithoutExec == 0
}
