package integration

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/agentrun/agentrun/tests/rig"
)

// Covers: resources.pids
func TestPolicyPidsIsACeilingForUpdateToo(t *testing.T) {
	t.Parallel()
	pair := startPolicyPair(t, "resources: {pids: 40}", withWorkspace(t, nil))
	pair.permits("sleep 0 & sleep 0 & wait")
	pair.ruled.Do("update", "--pids-limit", "1000") // refused or lowered: either keeps the ceiling
	pair.denies("for i in $(seq 60); do sleep 3600 & done > /dev/null 2>&1")
}

// Covers: resources.memory
func TestPolicyMemoryIsACeilingForUpdateToo(t *testing.T) {
	t.Parallel()
	pair := startPolicyPair(t, "resources: {memory: 48MiB}", withWorkspace(t, nil))
	pair.permits("dd if=/dev/zero of=/dev/null bs=8M count=1")
	pair.ruled.Do("update", "--memory", "1g", "--memory-swap", "1g")
	pair.denies("dd if=/dev/zero of=/dev/null bs=96M count=1")
}

// cpuQuota returns a container's microseconds in each period, on cgroup v1 or v2.
func cpuQuota(t *testing.T, c *rig.Container) string {
	t.Helper()
	for _, dir := range rig.CgroupDirs(c.Cgroup()) {
		for _, file := range []string{"cpu.cfs_quota_us", "cpu.max"} {
			if data, err := os.ReadFile(filepath.Join(dir, file)); err == nil {
				return strings.Replace(strings.Fields(string(data))[0], "-1", "max", 1)
			}
		}
	}
	rig.Missing(t, "a cpu cgroup with a quota")
	return ""
}

// Covers: resources.cpus
func TestPolicyCPUsLowersTheCallersQuotaAndNeverRaisesIt(t *testing.T) {
	t.Parallel()
	want := func(c *rig.Container, quota string) {
		t.Helper()
		if got := cpuQuota(t, c); got != quota {
			t.Errorf("the quota is %s, want %s", got, quota)
		}
	}
	const rules = "resources: {cpus: 0.5}"
	pair := startPolicyPair(t, rules, withWorkspace(t, nil))
	want(pair.ruled, "50000")
	want(pair.control, "max")
	pair.ruled.Do("update", "--cpu-quota", "90000")
	pair.control.Do("update", "--cpu-quota", "90000").OK()
	want(pair.ruled, "50000")
	want(pair.control, "90000")

	modest := rig.NewBundle(t)
	modest.Spec.Linux.Resources.CPU = &specs.LinuxCPU{Quota: new(int64(30000)), Period: new(uint64(100000))}
	want(rig.NewRuntime(t).WithPolicy(policyV1+rules).Start(modest), "30000")
}
