package integration

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/agentrun/agentrun/tests/rig"
)

// cgroupFileOf finds a file of the container's cgroup, by its name in either cgroup version.
func cgroupFileOf(t *testing.T, c *rig.Container, names ...string) string {
	t.Helper()
	for _, name := range names {
		for _, dir := range rig.CgroupDirs(c.Cgroup()) {
			if _, err := os.Stat(filepath.Join(dir, name)); err == nil {
				return filepath.Join(dir, name)
			}
		}
	}
	t.Fatalf("the cgroup has none of %q", names)
	return ""
}

func cgroupValueOf(t *testing.T, c *rig.Container, names ...string) string {
	t.Helper()
	return strings.TrimSpace(rig.ReadFile(t, cgroupFileOf(t, c, names...)))
}

// cgroupSettingsOf reads what `update` can change, in whichever files this kernel has.
func cgroupSettingsOf(c *rig.Container) map[string]string {
	settings := map[string]string{}
	for _, dir := range rig.CgroupDirs(c.Cgroup()) {
		for name := range strings.FieldsSeq(`
			blkio.weight blkio.bfq.weight io.weight cpu.shares cpu.weight cpu.cfs_period_us cpu.cfs_quota_us cpu.cfs_burst_us
			cpu.max cpu.max.burst cpu.idle cpu.rt_period_us cpu.rt_runtime_us cpuset.cpus cpuset.mems pids.max memory.max
			memory.low memory.swap.max memory.limit_in_bytes memory.soft_limit_in_bytes memory.memsw.limit_in_bytes`) {
			if value, err := os.ReadFile(filepath.Join(dir, name)); err == nil {
				settings[name] = string(value)
			}
		}
	}
	return settings
}

func TestRuncUpdateSetsWhatRuncSets(t *testing.T) {
	t.Parallel()
	b := rig.NewBundle(t)
	ours, theirs := rig.NewRuntime(t).Start(b), rig.NewRunc(t).Start(b)
	file := rig.WriteFile(t, filepath.Join(rig.TempDir(t), "resources.json"), `{"memory": {"reservation": 8388608}, "cpu": {"quota": 70000}, "pids": {"limit": 77}}`)
	for _, flags := range []string{
		"--pids-limit 100",
		"--memory 64M --memory-swap 128M --memory-reservation 32m",
		"--memory 100663296",
		"--memory-swap -1",
		"--cpu-period 200000 --cpu-quota 50000 --cpu-share 512",
		"--cpu-quota 60000",
		"--cpu-period 100000",
		"--cpu-burst 1000",
		"--cpuset-cpus 0 --cpuset-mems 0",
		"--resources " + file + " --cpu-share 2",
		"--cpu-rt-period 900000",
		"--cpu-rt-runtime 0",
		"--blkio-weight 300",
		"--cpu-idle 1",
		"--memory -1",
		"--memory lots",
		"--cpu-quota many",
		"--l3-cache-schema nonsense",
		"--mem-bw-schema nonsense",
		"-r /absent",
	} {
		// Where this kernel lacks a controller, both must fail.
		ours.Do("update", strings.Fields(flags)...).Exits(theirs.Do("update", strings.Fields(flags)...).Code)
		wantSame(t, "after "+flags, cgroupSettingsOf(ours), cgroupSettingsOf(theirs))
	}
	wantSame(t, "pids.max", cgroupValueOf(t, ours, "pids.max"), "77")
}

func TestRuncUpdateReadsStdinAndKeepsTheRest(t *testing.T) {
	likeRunc(t, func(t *testing.T, rt *rig.Runtime) {
		c := rt.Start(rig.NewBundle(t))
		c.Do("update", "--pids-limit", "33").Prints("")
		cmd := rt.Command("update", "--resources", "-", c.ID)
		cmd.Stdin = strings.NewReader(`{"memory": {"limit": 67108864}}`)
		rig.Spawn(t, cmd).Wait().Prints("")
		wantSame(t, "memory limit", cgroupValueOf(t, c, "memory.max", "memory.limit_in_bytes"), "67108864")
		wantSame(t, "pids.max", cgroupValueOf(t, c, "pids.max"), "33")
		c.Shell("echo the devices still work >/dev/null").OK()
	})
}
