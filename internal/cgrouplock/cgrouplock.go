// Package cgrouplock overlaps the longest wait in starting a process with the
// work that comes before it.
package cgrouplock

import (
	"os"
	"path/filepath"
	"slices"

	"github.com/opencontainers/cgroups"
)

// Warm returns at once. Before the kernel moves a process to a cgroup, it waits
// out an RCU grace period, unless it has just done so for another move. Moving
// this process to the cgroup that it is in changes nothing, and lets that wait
// pass while the container is being prepared. A failure costs only the time.
//
// The start ends as much sooner as the wait begins, so call it before any other
// goroutine is started.
func Warm() {
	go func() {
		own, _ := cgroups.ParseCgroupFile("/proc/self/cgroup")
		dir := filepath.Join("/sys/fs/cgroup/pids", own["pids"])
		if cgroups.IsCgroup2UnifiedMode() {
			dir = filepath.Join("/sys/fs/cgroup", own[""])
		}
		// In a cgroup namespace, that path may lead to some other cgroup.
		if members, _ := cgroups.GetPids(dir); slices.Contains(members, os.Getpid()) {
			_ = cgroups.WriteCgroupProc(dir, os.Getpid())
		}
	}()
}

// WarmForExec is [Warm] where an exec needs it. Under cgroup v2 its process is
// born in the right cgroup, and never moved.
func WarmForExec() {
	if !cgroups.IsCgroup2UnifiedMode() {
		Warm()
	}
}
