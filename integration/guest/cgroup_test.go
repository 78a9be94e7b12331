//go:build guest

package guest_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/agentrun/agentrun/tests/rig"
)

const ceilings = "version: 1\nresources: {pids: 24, memory: 64MiB, cpus: 1.5}\n"

// driver is one of the two ways to make a cgroup.
type driver struct {
	*rig.Runtime
	systemd bool
}

func forEachDriver(t *testing.T, test func(*testing.T, driver)) {
	t.Parallel()
	t.Run("cgroupfs", func(t *testing.T) {
		t.Parallel()
		test(t, driver{rig.NewRuntime(t), false})
	})
	t.Run("systemd", func(t *testing.T) {
		t.Parallel()
		test(t, driver{rig.NewRuntime(t).With("--systemd-cgroup"), true})
	})
}

// place names the bundle's cgroup in the way that the driver expects.
func (d driver) place(b *rig.Bundle) *rig.Bundle {
	if d.systemd {
		b.Spec.Linux.CgroupsPath = "system.slice:agentrun:" + filepath.Base(b.Dir)
	}
	return b
}

// reload has systemd write its own idea of each unit's limits over the cgroups.
func (d driver) reload(t *testing.T) {
	t.Helper()
	if d.systemd {
		rig.Do(t, "systemctl", "daemon-reload").OK()
	}
}

func cgroupOf(t *testing.T, c *rig.Container) string {
	t.Helper()
	membership := rig.ReadFile(t, fmt.Sprintf("/proc/%d/cgroup", c.State().Pid))
	return "/sys/fs/cgroup" + strings.TrimPrefix(strings.TrimSpace(membership), "0::")
}

func checkLimits(t *testing.T, cgroup string, limits map[string]string) {
	t.Helper()
	for file, want := range limits {
		if got := strings.TrimSpace(rig.ReadFile(t, filepath.Join(cgroup, file))); got != want {
			t.Errorf("%s = %s, want %s", file, got, want)
		}
	}
}

func checkCeilings(t *testing.T, cgroup string) {
	t.Helper()
	checkLimits(t, cgroup, map[string]string{"pids.max": "24", "memory.max": "67108864", "cpu.max": "150000 100000"})
}

// inCgroup runs a script as the host's root, so that nothing but the cgroup confines it.
func inCgroup(t *testing.T, cgroup, script string) rig.Result {
	t.Helper()
	dir, err := os.Open(cgroup)
	rig.Must(t, err)
	defer dir.Close()
	shell := exec.Command("sh", "-c", script)
	shell.SysProcAttr = &syscall.SysProcAttr{UseCgroupFD: true, CgroupFD: int(dir.Fd())}
	return rig.Spawn(t, shell).Wait()
}

func checkOnlyDefaultDevices(t *testing.T, cgroup string) {
	t.Helper()
	inCgroup(t, cgroup, "for d in null zero full random urandom; do true </dev/$d || exit; done").OK()
	inCgroup(t, cgroup, "true </dev/kmsg").Fails("Operation not permitted")
	inCgroup(t, cgroup, "true </dev/vda").Fails("Operation not permitted")
	inCgroup(t, cgroup, "mknod "+rig.TempDir(t)+"/disk b 254 0").Fails("Operation not permitted")
}

// Covers: resources.pids resources.memory resources.cpus
func TestCgroupCeilingsHoldThroughUpdateAndReload(t *testing.T) {
	forEachDriver(t, func(t *testing.T, d driver) {
		c := d.WithPolicy(ceilings).Start(d.place(rig.NewBundle(t)))
		cgroup := cgroupOf(t, c)
		checkCeilings(t, cgroup)

		// Whether update refuses or lowers these, they must not take effect.
		c.Do("update", "--pids-limit=-1", "--memory=1G", "--cpu-quota=-1")
		d.reload(t)
		checkCeilings(t, cgroup)

		c.Do("update", "--pids-limit=20", "--memory=48M").OK()
		checkLimits(t, cgroup, map[string]string{"pids.max": "20", "memory.max": "50331648", "cpu.max": "150000 100000"})
		checkOnlyDefaultDevices(t, cgroup)
	})
}

func TestCgroupCeilingsStopAProcessThatExceedsThem(t *testing.T) {
	const forks = "for i in $(seq 30); do sleep 600 & done"
	const allocates = "dd if=/dev/zero of=/dev/null bs=80M count=1"
	forEachDriver(t, func(t *testing.T, d driver) {
		limited := d.WithPolicy(ceilings)
		limited.Run(d.place(rig.ShellBundle(t, forks))).Fails("can't fork")
		limited.Run(d.place(rig.ShellBundle(t, allocates))).Exits(137)
		d.Run(d.place(rig.ShellBundle(t, forks+"; "+allocates))).OK()
	})
}

// Covers: filesystem.devices
func TestCgroupAllowsOnlyThePolicysDevices(t *testing.T) {
	forEachDriver(t, func(t *testing.T, d driver) {
		// Compat keeps libcontainer's rule that any node may be made.
		control := cgroupOf(t, d.Compat().Start(d.place(rig.NewBundle(t))))
		inCgroup(t, control, "mknod "+rig.TempDir(t)+"/disk b 254 0").OK()

		hardened := cgroupOf(t, d.Start(d.place(rig.NewBundle(t))))
		checkOnlyDefaultDevices(t, hardened)
		checkLimits(t, hardened, map[string]string{"pids.max": "4096"})

		b := d.place(rig.NewBundle(t))
		b.Spec.Linux.Devices = []specs.LinuxDevice{{Path: "/dev/kmsg", Type: "c", Major: 1, Minor: 11}}
		b.Spec.Linux.Resources.Devices = append(b.Spec.Linux.Resources.Devices,
			specs.LinuxDeviceCgroup{Allow: true, Type: "c", Major: new(int64(1)), Minor: new(int64(11)), Access: "rw"})
		listed := cgroupOf(t, d.WithPolicy("version: 1\nfilesystem: {devices: [/dev/kmsg]}\n").Start(b))
		inCgroup(t, listed, "true </dev/kmsg").OK()
		inCgroup(t, listed, "true </dev/vda").Fails("Operation not permitted")
	})
}

func TestCgroupServesPauseStatsAndDelete(t *testing.T) {
	forEachDriver(t, func(t *testing.T, d driver) {
		c := d.Start(d.place(rig.NewBundle(t)))
		cgroup := cgroupOf(t, c)
		if inScope := strings.HasSuffix(cgroup, ".scope"); inScope != d.systemd {
			t.Fatalf("the container is in %s", cgroup)
		}

		c.Do("pause").OK()
		checkLimits(t, cgroup, map[string]string{"cgroup.freeze": "1"})
		c.Do("resume").OK()
		var event struct {
			Data struct{ Pids struct{ Current, Limit int } }
		}
		c.Do("events", "--stats").JSON(&event)
		if pids := event.Data.Pids; pids.Current != 1 || pids.Limit != 4096 {
			t.Errorf("pids = %+v", pids)
		}

		// Podman's last delete has no --systemd-cgroup.
		rig.Do(t, d.Binary, "--root", d.Root, "delete", "--force", c.ID).OK()
		if _, err := os.Stat(cgroup); !os.IsNotExist(err) {
			t.Errorf("%s remains: %v", cgroup, err)
		}
		if d.systemd {
			rig.Do(t, "systemctl", "list-units", "--all", "--no-legend", filepath.Base(cgroup)).Prints("")
		}
	})
}
