// Package cgrouplock overlaps the longest wait in starting a process with the
// work that comes before it.
package cgrouplock

import (
	"os"
	"slices"
	"strconv"
	"strings"
)

// Warm returns at once. Before the kernel moves a process to a cgroup, it waits
// out an RCU grace period, unless it has just done so for another move. Moving
// this process to the cgroup that it is in changes nothing, and lets that wait
// pass while the container is being prepared. A failure costs only the time.
//
// The start ends as much sooner as the wait begins, so call it before any other
// goroutine is started.
func Warm() { go warm(true) }

// WarmForExec is [Warm] where an exec needs it. Under cgroup v2 its process is
// born in the right cgroup, and never moved.
func WarmForExec() { go warm(false) }

func warm(evenIfUnified bool) {
	memberships, _ := os.ReadFile("/proc/self/cgroup")
	procs, unified := procsFile(string(memberships))
	if unified && !evenIfUnified {
		return
	}
	// In a cgroup namespace, that path may lead to some other cgroup.
	pid := strconv.Itoa(os.Getpid())
	if members, _ := os.ReadFile(procs); !slices.Contains(strings.Fields(string(members)), pid) {
		return
	}
	if file, err := os.OpenFile(procs, os.O_WRONLY, 0); err == nil {
		_, _ = file.WriteString(pid)
		file.Close()
	}
}

// procsFile finds a process's cgroup, in the pids hierarchy or else the unified one.
func procsFile(memberships string) (path string, unified bool) {
	for line := range strings.Lines(memberships) {
		_, line, _ = strings.Cut(strings.TrimSuffix(line, "\n"), ":")
		switch controllers, cgroup, _ := strings.Cut(line, ":"); controllers {
		case "pids":
			return "/sys/fs/cgroup/pids" + cgroup + "/cgroup.procs", false
		case "":
			path, unified = "/sys/fs/cgroup"+cgroup+"/cgroup.procs", true
		}
	}
	return path, unified
}
