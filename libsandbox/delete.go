package libsandbox

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"
)

// Delete removes the sandbox with this ID and everything that was made for it.
// Without force, it refuses one that is running or paused. With force, an
// unknown ID is no error, and what a killed call left is removed too.
func (r *Runtime) Delete(id string, force bool) error {
	if err := validateID(id); err != nil {
		return err
	}
	s := &Sandbox{id: id, runtime: *r}
	if err := s.Delete(force); !force || !errors.Is(err, ErrNotExist) {
		return err
	}
	return nil
}

// Delete is [Runtime.Delete] for a sandbox in hand.
func (s *Sandbox) Delete(force bool) error {
	unlock, err := lockFolder(s.path(""), unix.LOCK_EX)
	if err != nil {
		return err
	}
	defer unlock()
	known := s.record.Created
	switch err := s.refresh(); {
	case errors.Is(err, ErrNotExist):
		return errors.Join(s.removeUnrecorded(), err)
	case err != nil:
		return err
	case !known.IsZero() && !known.Equal(s.record.Created):
		return ErrNotExist // Someone deleted it, and the ID is another's now.
	}
	if s.container != nil && !force {
		status, err := s.status()
		if err != nil {
			return err
		}
		if status != specs.StateStopped && status != specs.StateCreated {
			return fmt.Errorf("cannot delete container %s that is not stopped: %s", s.id, status)
		}
	}
	return s.destroy()
}

// removeUnrecorded removes the folder of a call that was killed before it
// wrote the record, or after it removed it. Under Docker the root is shared, so
// a folder with runc's state in it is left to runc.
func (s *Sandbox) removeUnrecorded() error {
	for _, foreign := range []string{"state.json", "exec.fifo"} {
		if _, err := os.Lstat(s.path(foreign)); err == nil {
			return nil
		}
	}
	return os.RemoveAll(s.path(""))
}

// destroy needs the lock. If a step fails the record stays, for another try.
func (s *Sandbox) destroy() error {
	var hookErr error
	if s.container == nil {
		if err := s.removeNotedCgroup(); err != nil {
			return fmt.Errorf("remove the container's cgroup: %w", err)
		}
	} else {
		if err := s.killAll(); err != nil {
			return err
		}
		// Destroy removes its state before it runs the poststop hooks, so if the
		// state is gone, an error is theirs, and must not keep anything else alive.
		if hookErr = s.container.Destroy(); hookErr != nil && s.statState() != nil {
			return hookErr
		}
		// Another container may take the cgroup's name from here on.
		_ = os.Remove(s.path(cgroupFile))
	}
	var failures []error
	for _, control := range slices.Backward(controlsOf(s.Policy().Hardened())) {
		failures = append(failures, control.release(s))
	}
	if err := errors.Join(failures...); err != nil {
		return err
	}
	return errors.Join(os.RemoveAll(s.path("")), hookErr)
}

func (s *Sandbox) killAll() error {
	if s.pid() == 0 {
		return nil
	}
	_ = s.Signal(unix.SIGKILL)
	if !waitUntil(func() bool { return s.pid() == 0 }) {
		return errors.New("container init still running")
	}
	return nil
}

// waitUntil polls, quickly at first, and gives up after half a minute.
func waitUntil(done func() bool) bool {
	deadline := time.Now().Add(30 * time.Second)
	for pause := 200 * time.Microsecond; !done(); pause = min(2*pause, 50*time.Millisecond) {
		if time.Now().After(deadline) {
			return false
		}
		time.Sleep(pause)
	}
	return true
}
