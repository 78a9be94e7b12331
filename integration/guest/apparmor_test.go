//go:build guest

package guest_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/agentrun/agentrun/tests/rig"
)

const (
	apparmorOff      = "version: 1\nprocess: {apparmor: off}\n"
	apparmorRequired = "version: 1\nprocess: {apparmor: required}\n"
	showLabel        = "cat /proc/self/attr/current"
	// openMemory opens a child's memory. The caller's own user may, and seccomp sees only an open.
	openMemory = "sleep 600 & head -c0 /proc/$!/mem"
)

func labelOf(t *testing.T, c *rig.Container) string {
	t.Helper()
	return strings.TrimSpace(rig.ReadFile(t, fmt.Sprintf("/proc/%d/attr/current", c.State().Pid)))
}

func checkGenerated(t *testing.T, label string) {
	t.Helper()
	if !strings.HasPrefix(label, "agentrun-") || !strings.HasSuffix(label, " (enforce)") {
		t.Fatalf("the label is %q", label)
	}
}

// loadCustomProfile loads a profile that denies only the reading of /etc/passwd.
func loadCustomProfile(t *testing.T) string {
	t.Helper()
	dir := rig.TempDir(t)
	name := "custom-" + filepath.Base(dir)
	text := "profile " + name + " flags=(attach_disconnected) { file, capability, network, signal, deny /etc/passwd r, }\n"
	rig.Do(t, "apparmor_parser", "--replace", "--skip-cache", rig.WriteFile(t, dir+"/profile", text)).OK()
	return name
}

// Covers: process.apparmor
func TestAppArmorAloneDeniesAnothersMemory(t *testing.T) {
	t.Parallel()
	rt := rig.NewRuntime(t)
	b := rig.ShellBundle(t, openMemory)
	rt.Run(b).Fails("Permission denied")
	rt.WithPolicy(apparmorRequired).Run(b).Fails("Permission denied")
	rt.WithPolicy(apparmorOff).Run(b).OK()
	rt.WithPolicy("version: 1\nprocess: {allow_syscalls: [ptrace]}\n").Run(b).OK()
}

// The kernel drops a mount when the host replaces the file under it, as editors and git do.
func TestAppArmorAloneProtectsAFileThatTheHostReplaced(t *testing.T) {
	t.Parallel()
	const odd = `vendor/a "b", {c}#@{HOME}`
	const rule = "filesystem: {read_only: [\"/workspace/vendor/a*\"]}\n"
	write := func(t *testing.T, policy string) (config, oddFile, other rig.Result) {
		workspace := rig.Tree(t, map[string]string{".git/config": "old", odd: "old", "main.c": "old"})
		c := rig.NewRuntime(t).WithPolicy(policy + rule).Start(rig.NewBundle(t).Bind(workspace, "/workspace"))
		replaceAndWrite := func(name string) rig.Result {
			rig.Must(t, os.Rename(rig.WriteFile(t, workspace+"/new", "new"), filepath.Join(workspace, name)))
			return c.Exec("sh", "-c", `echo changed >"/workspace/$0"`, name)
		}
		return replaceAndWrite(".git/config"), replaceAndWrite(odd), replaceAndWrite("main.c")
	}
	config, oddFile, other := write(t, apparmorRequired)
	config.Fails("Permission denied")
	oddFile.Fails("Permission denied")
	other.OK()

	config, oddFile, _ = write(t, apparmorOff)
	config.OK()
	oddFile.OK()
}

func TestAppArmorLeavesOrdinaryWorkAlone(t *testing.T) {
	t.Parallel()
	workspace := rig.Tree(t, map[string]string{".env": "SECRET=1", "main.c": ""})
	b := rig.ShellBundle(t, `set -e
		cd /workspace
		mkdir -p .git/hooks && echo new >.git/config
		ln main.c linked.c && tar -cf /tmp/all.tar . && test -z "$(cat .env)"
		cp /bin/busybox /tmp/true && /tmp/true
		echo >/dev/null && echo >/dev/shm/file && ip address >/dev/null
		sleep 600 & ps | grep -q "^ *$! " && kill $!
		`+showLabel)
	checkGenerated(t, rig.NewRuntime(t).With("--policy", "strict").Run(b.Bind(workspace, "/workspace")).OK())
}

func TestAppArmorFollowsLinksInProgramRules(t *testing.T) {
	t.Parallel()
	b := rig.NewBundle(t, "/programs/sh", "-c", "/programs/"+showLabel)
	rig.Must(t, os.Symlink("bin", b.Rootfs+"/programs"))
	checkGenerated(t, rig.NewRuntime(t).WithPolicy("version: 1\nprocess: {allow_exec: [/programs]}\n").Run(b).OK())
}

func TestAppArmorHoldsForExec(t *testing.T) {
	t.Parallel()
	c := rig.NewRuntime(t).Start(rig.NewBundle(t))
	label := labelOf(t, c)
	checkGenerated(t, label)
	c.Shell(showLabel).Prints(label)

	execUnder := func(profile string) rig.Result {
		process, err := json.Marshal(specs.Process{
			Args: []string{"/bin/sh", "-c", showLabel}, Env: []string{"PATH=/bin"}, Cwd: "/", ApparmorProfile: profile,
		})
		rig.Must(t, err)
		return c.Do("exec", "--process", rig.WriteFile(t, rig.TempDir(t)+"/process.json", string(process)))
	}
	execUnder("unconfined").Prints(label)
	execUnder("docker-default").Prints(label)
	custom := loadCustomProfile(t)
	execUnder(custom).Prints(custom + " (enforce)")
}

func TestAppArmorKeepsOnlyACustomProfile(t *testing.T) {
	t.Parallel()
	rt := rig.NewRuntime(t)
	b := rig.ShellBundle(t, showLabel)
	rt.Compat().Run(b).Prints("unconfined")
	generated := rt.Run(b).OK()
	checkGenerated(t, generated)
	b.Spec.Process.ApparmorProfile = "unconfined"
	rt.Run(b).Prints(generated)

	b = rig.NewBundle(t)
	b.Spec.Process.ApparmorProfile = loadCustomProfile(t)
	c := rt.WithPolicy(apparmorRequired).Start(b)
	if got := labelOf(t, c); got != b.Spec.Process.ApparmorProfile+" (enforce)" {
		t.Errorf("the label is %q", got)
	}
	rt.Do("exec", "--apparmor", "unconfined", c.ID, "cat", "/etc/passwd").Fails("Permission denied")
}

func TestAppArmorLetsAPodsContainersSignalEachOther(t *testing.T) {
	t.Parallel()
	rt := rig.NewRuntime(t)
	first := rt.Start(rig.ShellBundle(t, `trap "echo signalled" USR1; echo ready; while :; do sleep 600 & wait; done`))
	first.Await("ready")

	second := rig.ShellBundle(t, "ps | grep -q 'sleep 60[0]' && kill -USR1 1 && "+showLabel)
	second.Bind(rig.Tree(t, map[string]string{".envrc": ""}), "/workspace")
	second.Join(specs.PIDNamespace, fmt.Sprintf("/proc/%d/ns/pid", first.State().Pid))
	label := rt.Run(second).OK()
	checkGenerated(t, label)
	if label == labelOf(t, first) {
		t.Fatal("the containers share a profile, so this proves nothing")
	}
	first.Await("signalled")
}

func TestAppArmorWithoutTheParserRunsOnOrRefuses(t *testing.T) {
	t.Parallel()
	rt := rig.NewRuntime(t)
	withoutParser := func(rt *rig.Runtime) rig.Result {
		run := rt.Container(rig.ShellBundle(t, showLabel)).Command("run")
		const script = `mount --bind /dev/null /sbin/apparmor_parser && exec "$@"`
		return rig.Do(t, "unshare", append([]string{"--mount", "sh", "-c", script, "sh"}, run.Args...)...)
	}
	withoutParser(rt).Prints("unconfined")
	withoutParser(rt.WithPolicy(apparmorRequired)).Fails("apparmor_parser is not installed", "process.apparmor")
}

func TestAppArmorReplacesDockersDefault(t *testing.T) {
	d := rig.NewDocker(t)
	t.Parallel() // Only now: on a busy guest, dockerd gives up waiting for containerd.
	d.Compat().Run(rig.Busybox, "sh", "-c", openMemory+" && "+showLabel).Prints("docker-default (enforce)")

	id := d.Start("--init", rig.Busybox, "sleep", "3600")
	checkGenerated(t, d.Do("exec", id, "sh", "-c", showLabel).OK())
	d.Do("exec", id, "sh", "-c", openMemory).Fails("Permission denied")
	d.Do("stop", "--time", "120", id).OK()
	d.Do("inspect", "--format", "{{.State.ExitCode}}", id).Prints("143")
}
