package cri

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/agentrun/agentrun/tests/rig"
)

func TestPodRunsAndLeavesNothing(t *testing.T) {
	onEachContainerd(t, func(t *testing.T, daemon *rig.Containerd) {
		pod := daemon.NewPod(t).Start()
		server := pod.Container("probe", "listen", "tcp", "127.0.0.1:8080").Start()
		server.Await("listening")
		client := pod.Container().Start()
		client.Exec("probe", "dial", "tcp", "127.0.0.1:8080", "hello").Prints("hello")
		client.Shell("echo shared > /dev/shm/note").OK()
		server.Exec("cat", "/dev/shm/note").Prints("shared")

		job := pod.Container("sh", "-c", "exit 7").Start()
		rig.Eventually(t, "the job to exit with 7", func() bool { return job.Inspect("{{.status.exitCode}}") == "7" })
		pod.Crictl("stop", "--timeout", "0", server.ID).OK()
		client.Exec("probe", "dial", "tcp", "127.0.0.1:8080").Fails("ECONNREFUSED")

		stateOf := func(id string) []string {
			found, _ := filepath.Glob(filepath.Join(stateRoot, id))
			return found
		}
		ids := []string{pod.ID, client.ID}
		if len(stateOf(pod.ID)) == 0 {
			t.Fatal("the pod's state isn't where this test looks for it")
		}
		pod.Remove()
		for _, id := range ids {
			if left := append(stateOf(id), rig.CgroupDirs(filepath.Join(rig.CgroupParent(), pod.Name, id))...); len(left) > 0 {
				t.Errorf("left behind: %q", left)
			}
		}
	})
}

func TestPodIsHardenedWhereRuncsIsNot(t *testing.T) {
	onEachContainerd(t, func(t *testing.T, daemon *rig.Containerd) {
		const probes = `
			unshare -U true 2>/dev/null && echo unshare
			mknod /tmp/null$$ c 1 3 2>/dev/null && echo mknod
			grep -q . /proc/kallsyms 2>/dev/null && echo kallsyms
			grep -q 'NoNewPrivs:.0' /proc/self/status && echo new-privileges
			echo end`
		for handler, want := range map[string]string{"agentrun": "end", "runc": "unshare\nmknod\nkallsyms\nnew-privileges\nend"} {
			pod := daemon.NewPod(t).WithHandler(handler).Start()
			app := pod.Container("sh", "-c", probes+"; exec sleep 3600").Start()
			app.Await("end")
			pod.Crictl("logs", app.ID).Prints(want)
			app.Shell(probes).Prints(want)
		}
	})
}

func TestContainersMayShareThePodsProcessNamespace(t *testing.T) {
	onEachContainerd(t, func(t *testing.T, daemon *rig.Containerd) {
		pod := daemon.NewPod(t)
		pod.Security["namespace_options"] = rig.Object{"pid": podNamespace}
		pod.Start()
		first, second := pod.Container("sleep", "1234").Start(), pod.Container().Start()
		second.Exec("ps").Says("sleep 1234")
		pod.Crictl("stop", "--timeout", "0", first.ID).OK()
		if processes := second.Exec("ps").OK(); strings.Contains(processes, "sleep 1234") {
			t.Errorf("a stopped container's process remains:\n%s", processes)
		}
	})
}

func TestUpdateStaysUnderTheCeiling(t *testing.T) {
	onEachContainerd(t, func(t *testing.T, daemon *rig.Containerd) {
		pod := daemon.NewPod(t).WithPolicy(selectable(t, "resources: {memory: 64MiB}")).Start()
		app := pod.Container().Start()
		const limit = "cat /sys/fs/cgroup/memory/memory.limit_in_bytes 2>/dev/null || cat /sys/fs/cgroup/memory.max"
		app.Shell(limit).Prints("67108864")
		pod.Crictl("update", "--memory", "33554432", app.ID).OK()
		app.Shell(limit).Prints("33554432")
		pod.Crictl("update", "--memory", "134217728", app.ID)
		if got := app.Shell(limit).OK(); got != "67108864" && got != "33554432" {
			t.Errorf("an update raised the limit to %s", got)
		}
	})
}
