package main

import (
	"fmt"
	"os"
	"runtime"
	"time"

	"golang.org/x/sys/unix"
)

func init() {
	if len(os.Args) > 1 && os.Args[1] == "headless" {
		runtime.LockOSThread() // It must run on the first thread.
	}
	register("headless", "", 0, headless)
}

// headless ends its first thread, and lives on in another, which prints
// "headless" once the process looks like a zombie.
func headless([]string) error {
	go func() {
		for {
			stat, _ := os.ReadFile("/proc/self/stat")
			var pid int
			var name, state string
			if _, _ = fmt.Sscan(string(stat), &pid, &name, &state); state == "Z" {
				fmt.Println("headless")
				time.Sleep(time.Hour)
			}
			time.Sleep(time.Millisecond)
		}
	}()
	_, _, errno := unix.Syscall(unix.SYS_EXIT, 0, 0, 0)
	return errno
}
