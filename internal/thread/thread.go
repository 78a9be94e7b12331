// Package thread runs code that changes its thread for good, as joining a
// namespace does.
package thread

import (
	"fmt"
	"os"
	"runtime"

	"golang.org/x/sys/unix"
)

// Disposable runs work on a thread that ends with it.
func Disposable(work func() error) error {
	done := make(chan error, 1)
	go func() {
		runtime.LockOSThread()
		if unix.Gettid() != unix.Getpid() {
			done <- work()
			return
		}
		// The main thread can't end, and /proc/self describes it. Holding it
		// here forces the next attempt onto another.
		defer runtime.UnlockOSThread()
		done <- Disposable(work)
	}()
	return <-done
}

// InMountNamespace runs work on a disposable thread that has joined a mount
// namespace, and has its root for a root and a working directory.
func InMountNamespace(namespace *os.File, work func() error) error {
	return Disposable(func() error {
		// Threads share their root, and setns changes it.
		if err := unix.Unshare(unix.CLONE_FS); err != nil {
			return os.NewSyscallError("unshare", err)
		}
		if err := unix.Setns(int(namespace.Fd()), unix.CLONE_NEWNS); err != nil {
			return fmt.Errorf("enter the mount namespace %s: %w", namespace.Name(), err)
		}
		return work()
	})
}
