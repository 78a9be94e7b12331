package libsandbox

import (
	"path/filepath"

	"github.com/opencontainers/cgroups"
)

// Warm starts, in the background, the longest wait in starting a
// process. Before the kernel moves a process to a cgroup, it waits out an RCU
// grace period, unless it has just done so for another move. Moving this
// process to the cgroup that it is in changes nothing, and lets that wait pass
// while the container is being prepared.
//
// It is optional, and helps only just before [Runtime.Plan] or [Runtime.Load].
func Warm() {
	go func() {
		own, err := cgroups.ParseCgroupFile("/proc/self/cgroup")
		dir, known := filepath.Join("/sys/fs/cgroup/pids", own["pids"]), own["pids"] != ""
		if cgroups.IsCgroup2UnifiedMode() {
			dir, known = filepath.Join("/sys/fs/cgroup", own[""]), own[""] != ""
		}
		if err == nil && known {
			_ = cgroups.WriteFile(dir, cgroups.CgroupProcesses, "0") // A failure costs only the time.
		}
	}()
}
