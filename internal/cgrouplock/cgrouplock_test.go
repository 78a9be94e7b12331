package cgrouplock

import "testing"

func TestAProcessesOwnCgroupIsFoundUnderEachLayout(t *testing.T) {
	for _, c := range []struct {
		memberships, path string
		unified           bool
	}{
		{"0::/system.slice/a:b.service\n", "/sys/fs/cgroup/system.slice/a:b.service/cgroup.procs", true},
		{"9:name=systemd:/other\n8:pids:/job\n2:cpu,cpuacct:/other\n", "/sys/fs/cgroup/pids/job/cgroup.procs", false},
		{"0::/other\n8:pids:/job\n", "/sys/fs/cgroup/pids/job/cgroup.procs", false},
		{"", "", false},
	} {
		if path, unified := procsFile(c.memberships); path != c.path || unified != c.unified {
			t.Errorf("%q gives %q and %v", c.memberships, path, unified)
		}
	}
}
