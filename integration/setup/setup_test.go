// Package setup tests `setup` and `doctor`, in a world whose /etc no other
// suite depends on. The containerd and Podman suites run on what `setup` wrote.
package setup

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/agentrun/agentrun/tests/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

func agentrun(t *testing.T, args ...string) rig.Result {
	t.Helper()
	return rig.Do(t, rig.Binary(), args...)
}

func TestSetupPrintsEachHardenedPolicyAndWritesNothing(t *testing.T) {
	installed := rig.InstallPolicy(t, "version: 1")
	for _, engine := range []string{"docker", "containerd", "podman"} {
		config := filepath.Join(rig.TempDir(t), "config")
		printed := agentrun(t, "setup", engine, "--config", config).Exits(0).
			Says("agentrun-default", "agentrun-strict", "agentrun-dev", "agentrun-"+installed).Stdout
		if strings.Contains(printed, "compat") {
			t.Errorf("%s is offered compat:\n%s", engine, printed)
		}
		for _, path := range []string{config, rig.Binary() + "-" + installed} {
			if _, err := os.Lstat(path); err == nil {
				t.Errorf("setup %s made %s", engine, path)
			}
		}
	}
	agentrun(t, "setup", "lxc").Fails("lxc")
	agentrun(t, "--policy", "strict", "setup", "docker").Fails("takes no policy")
}

func TestSetupWithoutRootSaysWhenItNeedsSudo(t *testing.T) {
	rig.DoAsUser(t, rig.Binary(), "setup", "containerd", "--config", rig.TempDir(t)+"/config", "--write").Fails("permission denied: use sudo")
	rig.DoAsUser(t, "env", "PATH=/nonexistent", rig.Binary(), "setup", "docker").Exits(0).Says("for rootless docker", "use sudo")
}

func TestWriteKeepsABackupAndChangesNothingTheSecondTime(t *testing.T) {
	for engine, original := range map[string]string{
		"docker":     `{"log-level": "warn"}`,
		"containerd": "version = 2 # ours\n",
		"podman":     "[engine] # ours\n",
	} {
		dir := rig.Tree(t, map[string]string{"config": original})
		agentrun(t, "setup", engine, "--config", dir+"/config", "--write").Exits(0).Says(dir + "/config.bak")
		if backup := rig.ReadFile(t, dir+"/config.bak"); backup != original {
			t.Errorf("%s's backup holds %q", engine, backup)
		}
		snapshot := func() string {
			return rig.Do(t, "find", dir, filepath.Dir(rig.Binary()), "/etc/agentrun", "-printf", `%p %i %T@\n`).Stdout
		}
		before := snapshot()
		agentrun(t, "setup", engine, "--config", dir+"/config", "--write").Exits(0).Says("up to date")
		if after := snapshot(); after != before {
			t.Errorf("the second run for %s changed\n%s\ninto\n%s", engine, before, after)
		}
	}
}

func TestWriteDetectsPresets(t *testing.T) {
	rig.Require(t, "go")
	t.Setenv("GOPROXY", "https://modules.example.test")
	policies := rig.TempDir(t)
	agentrun(t, "--policy-dir", policies, "setup", "docker", "--config", rig.TempDir(t)+"/daemon.json", "--write").OK()
	if preset := rig.ReadFile(t, policies+"/presets/go.yaml"); !strings.Contains(preset, "modules.example.test") {
		t.Errorf("the go preset is:\n%s", preset)
	}
}

func TestWriteLeavesAFileThatItCannotRead(t *testing.T) {
	const broken = "{\n  \"debug\": true,\n}\n"
	config := rig.WriteFile(t, rig.TempDir(t)+"/daemon.json", broken)
	agentrun(t, "setup", "docker", "--config", config, "--write").Fails(config, "line 3")
	rig.Do(t, "sh", "-c", `cat "$0"*`, config).Prints(strings.TrimSpace(broken))
}

func TestRunningDockerTakesTheRuntimesAtAReload(t *testing.T) {
	rig.Require(t, "dockerd", "docker", "runc")
	rig.WriteFile(t, "/etc/docker/daemon.json", fmt.Sprintf(
		`{"data-root": %q, "cgroup-parent": %q, "exec-opts": ["native.cgroupdriver=cgroupfs"], "bridge": "none", "iptables": false}`,
		rig.TempDir(t), rig.CgroupParent()+"/docker"))
	daemon := rig.Spawn(t, exec.Command("dockerd"))
	t.Cleanup(func() {
		rig.Must(t, daemon.Cmd.Process.Signal(syscall.SIGTERM))
		daemon.Wait()
	})
	docker := func(args ...string) rig.Result {
		return rig.Do(t, "docker", append([]string{"--host", "unix:///run/docker.sock", "--config", rig.TempDir(t)}, args...)...)
	}
	rig.Eventually(t, "dockerd to come up", func() bool { return docker("version").Code == 0 })
	archive := rig.TempDir(t) + "/rootfs.tar"
	rig.Do(t, "tar", "-cf", archive, "-C", rig.BusyboxRootfs(t), ".").OK()
	docker("import", archive, "box").OK()

	if finding := examine(t, agentrun(t, "doctor", "--format", "json"))["docker"]; !strings.Contains(finding.Remedy, "setup docker --write") {
		t.Errorf("before setup, doctor finds %+v", finding)
	}
	agentrun(t, "setup", "docker", "--write").Exits(0).Says("systemctl reload docker")
	wantStatus(t, examine(t, agentrun(t, "doctor", "--format", "json")), "ok", "docker")
	rig.Must(t, daemon.Cmd.Process.Signal(syscall.SIGHUP))
	daemon.Await("Reloaded configuration")

	const script = `grep -q . /proc/kallsyms 2>/dev/null && echo kallsyms; touch /bin/new 2>/dev/null && echo write; echo end`
	for runtime, want := range map[string]string{"runc": "kallsyms\nwrite\nend", "agentrun": "write\nend", "agentrun-strict": "end"} {
		docker("run", "--rm", "--runtime", runtime, "--network", "none", "box", "sh", "-c", script).Prints(want)
	}
}
