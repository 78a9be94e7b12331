package libsandbox

import (
	"errors"
	"fmt"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"

	"github.com/agentrun/agentrun/internal/filelock"
)

// lockFolder takes the lock that orders the calls which change one sandbox.
func lockFolder(path string, how int) (unlock func(), err error) {
	// The slash refuses a file that isn't a folder, as opening a FIFO would wait.
	folder, err := filelock.Open(path+"/", how)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, ErrNotExist
	} else if err != nil {
		return nil, err
	}
	return func() { folder.Close() }, nil
}

// lock waits for any other call that is changing the sandbox, and then reads
// the state again if there was one.
func (s *Sandbox) lock() (unlock func(), err error) {
	if unlock, err = lockFolder(s.path(""), unix.LOCK_EX); err != nil {
		return nil, err
	}
	if err := s.refresh(); err != nil {
		unlock()
		return nil, err
	}
	return unlock, nil
}

// busy reports whether another call holds the sandbox's lock.
func (s *Sandbox) busy() bool {
	unlock, err := lockFolder(s.path(""), unix.LOCK_SH|unix.LOCK_NB)
	if err == nil {
		unlock()
	}
	return errors.Is(err, unix.EWOULDBLOCK)
}

// claim takes an ID by making its folder, and returns with the lock held.
func (s *Sandbox) claim() (unlock func(), err error) {
	if err := os.MkdirAll(s.runtime.Root, 0o700); err != nil {
		return nil, fmt.Errorf("make the state folder: %w", err)
	}
	for {
		// Root in a user namespace passes through it, to reach what is mounted from it.
		if err := os.Mkdir(s.path(""), 0o711); errors.Is(err, fs.ErrExist) {
			return nil, fmt.Errorf("%w: %s", ErrExist, s.id)
		} else if err != nil {
			return nil, fmt.Errorf("make the state folder: %w", err)
		}
		unlock, err := lockFolder(s.path(""), unix.LOCK_EX)
		if errors.Is(err, ErrNotExist) {
			continue // A delete took the empty folder for a failed create's.
		} else if err != nil {
			return nil, err
		}
		if _, err := os.Lstat(s.path(recordFile)); err == nil {
			unlock() // After such a delete, another create got there first.
			return nil, fmt.Errorf("%w: %s", ErrExist, s.id)
		}
		return unlock, nil
	}
}
