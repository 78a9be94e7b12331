// Package thread runs code that changes its thread for good, as joining a
// namespace does.
package thread

import (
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
