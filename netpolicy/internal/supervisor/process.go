package supervisor

import (
	"os"

	"github.com/opencontainers/runc/libcontainer/system"
	"golang.org/x/sys/unix"
)

// Process names a process in a way that outlasts the reuse of its pid.
type Process struct {
	Pid       int    `json:"pid"`
	StartTime uint64 `json:"start_time"`
}

// Identify returns the process that has a pid now.
func Identify(pid int) (Process, error) {
	stat, err := system.Stat(pid)
	return Process{pid, stat.StartTime}, err
}

// Exists reports whether the process has yet to be reaped.
func (p Process) Exists() bool {
	now, err := Identify(p.Pid)
	return err == nil && now == p
}

// awaitExit returns when the process has exited, or if it can't be watched.
func (p Process) awaitExit() {
	fd, err := unix.PidfdOpen(p.Pid, unix.PIDFD_NONBLOCK)
	if err != nil {
		return
	}
	handle := os.NewFile(uintptr(fd), "pidfd")
	defer handle.Close()
	raw, err := handle.SyscallConn()
	if err != nil || !p.Exists() {
		return
	}
	_ = raw.Read(func(fd uintptr) bool {
		ready, _ := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0)
		return ready > 0
	})
}
