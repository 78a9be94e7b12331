// Package filelock locks files and folders that the lock's last holder may have
// removed. The kernel drops a lock if its holder is killed.
package filelock

import (
	"errors"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"
)

// Open returns a file whose closing ends the lock. See [Lock].
func Open(path string, how int) (*os.File, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	if err := Lock(int(file.Fd()), path, how); err != nil {
		file.Close()
		return nil, err
	}
	return file, nil
}

// Lock locks a descriptor that was opened from path, with flock(2)'s flags. If
// the file was removed or replaced meanwhile, the error is [fs.ErrNotExist].
func Lock(fd int, path string, how int) error {
	err := unix.Flock(fd, how)
	for errors.Is(err, unix.EINTR) {
		err = unix.Flock(fd, how)
	}
	var held, present unix.Stat_t
	if err == nil {
		err = unix.Fstat(fd, &held)
	}
	if err == nil {
		err = unix.Stat(path, &present)
	}
	if err == nil && (held.Dev != present.Dev || held.Ino != present.Ino) {
		err = unix.ENOENT
	}
	if err != nil {
		return &fs.PathError{Op: "lock", Path: path, Err: err}
	}
	return nil
}
