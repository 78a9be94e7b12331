package rig

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// CachePath returns where an item is kept between test runs.
func CachePath(name string) string {
	base, err := os.UserCacheDir()
	if err != nil {
		base = "/var/cache"
	}
	return filepath.Join(base, "agentrun-tests", name)
}

// FillCache makes the item at CachePath(name), unless it is there. The build
// function creates the path that it is given. Put a version in the name, and
// raise it when the recipe changes.
func FillCache(name string, build func(path string) error) error {
	path := CachePath(name)
	unlock, err := lockCache(name)
	if err != nil {
		return err
	}
	defer unlock()
	if _, err := os.Stat(path); err == nil {
		return nil
	}
	partial := path + ".partial"
	// An interrupted build may have left mounts that lead out of the folder.
	if err := unmountBelow(partial); err != nil {
		return err
	}
	if err := os.RemoveAll(partial); err != nil {
		return err
	}
	if err := build(partial); err != nil {
		return fmt.Errorf("build %s: %w", name, err)
	}
	return os.Rename(partial, path)
}

func lockCache(name string) (unlock func(), err error) {
	if err := os.MkdirAll(CachePath(""), 0o755); err != nil {
		return nil, err
	}
	return lock(CachePath(name)+".lock", unix.LOCK_EX)
}

func lock(path string, how int) (unlock func(), err error) {
	file, err := os.OpenFile(path, os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return nil, err
	}
	if err := unix.Flock(int(file.Fd()), how); err != nil {
		return nil, errors.Join(fmt.Errorf("lock %s: %w", path, err), file.Close())
	}
	return func() { _ = file.Close() }, nil
}
