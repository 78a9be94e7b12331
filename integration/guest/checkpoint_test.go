//go:build guest

package guest_test

import (
	"testing"

	"github.com/opencontainers/cgroups"
	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/agentrun/agentrun/tests/rig"
)

// checkpoint dumps a container, and returns the folder of its images.
func checkpoint(t *testing.T, c *rig.Container, flags ...string) string {
	t.Helper()
	images := rig.TempDir(t)
	c.Do("checkpoint", append([]string{"--image-path", images}, flags...)...).OK()
	return images
}

func restore(c *rig.Container, images string, flags ...string) rig.Result {
	return c.Launch("restore", append([]string{"--detach", "--image-path", images}, flags...)...).Wait()
}

const showConfinement = "grep -E '^(Cap|NoNewPrivs|Seccomp)' /proc/self/status; " + showLabel

func TestRestoreKeepsMemoryAndConfinement(t *testing.T) {
	forEachDriver(t, func(t *testing.T, d driver) {
		a := newAgent(t)
		workspace := rig.Tree(t, map[string]string{".git/config": "", ".ssh/key": "secret", ".env": "secret"})
		data := rig.TempDir(t)
		b := d.place(a.bundle().Bind(workspace, "/workspace").Bind(data, "/once", "ro").Bind(data, "/twice", "ro"))
		c := d.WithPolicy(ceilings + `
filesystem: {read_write: [/workspace, /control], tmpfs: [/tmp], masked: [/workspace/.env]}
process: {allow_exec: [/bin, /usr/bin]}
`).Start(b)
		a.ok("remembered=42; echo kept >/tmp/file")
		before := a.ok(showConfinement)

		// A restored container can be checkpointed in its turn.
		for range 2 {
			images := checkpoint(t, c)
			c.Do("state").Fails("does not exist")
			restore(c, images).OK()
		}

		a.prints("echo $remembered; cat /tmp/file", "42\nkept")
		a.prints(showConfinement, before)
		a.fails("probe syscall unshare 0x10000000", "EPERM")
		a.fails(openMemory, "Permission denied")
		a.fails("touch /file", "Read-only file system")
		a.fails("touch /once/file || touch /twice/file", "Read-only file system")
		a.fails("touch /workspace/.git/config", "Read-only file system")
		a.fails("mv /workspace/.git /workspace/moved", "busy")
		a.fails("cp /bin/busybox /workspace/true && /workspace/true", "Permission denied")
		a.prints("cat /workspace/.env /proc/cmdline; ls -A /workspace/.ssh", "")
		a.prints("ip -o link show lo | grep -c ,UP", "1")
		c.Shell(showConfinement).Prints(before)
		checkCeilings(t, cgroupOf(t, c))
		checkOnlyDefaultDevices(t, cgroupOf(t, c))
	})
}

func TestRestoreKeepsTheCgroupMounts(t *testing.T) {
	const show = `awk '$5 ~ "^/sys/fs/cgroup" { print $5, $6 }' /proc/self/mountinfo | sort`
	for name, place := range map[string]func(*rig.Bundle) *rig.Bundle{
		"in the host's cgroup namespace": func(b *rig.Bundle) *rig.Bundle { return b.ShareHost(specs.CgroupNamespace) },
		"in its own":                     func(b *rig.Bundle) *rig.Bundle { return b.Join(specs.CgroupNamespace, "") },
	} {
		t.Run(name, func(t *testing.T) {
			c := rig.NewRuntime(t).Start(place(newAgent(t).bundle()))
			before := c.Shell(show).Says("/sys/fs/cgroup ro,").OK()
			restore(c, checkpoint(t, c)).OK()
			c.Shell(show).Prints(before)
			limit := "/sys/fs/cgroup/pids" + c.Cgroup() + "/pids.max"
			if cgroups.IsCgroup2UnifiedMode() {
				limit = "/sys/fs/cgroup" + c.Cgroup() + "/pids.max"
			}
			rig.Do(t, "cat", limit).Prints("4096")
		})
	}
}

func TestRestoreSealsTheNetworkBeforeTheProcessResumes(t *testing.T) {
	t.Parallel()
	internet := rig.NewInternet(t)
	allowed := internet.Serve(internet.Name("allowed"), rig.Text("hello"))
	denied := internet.Serve(internet.Name("denied"), rig.Text("hello"))
	a := newAgent(t)
	rt := rig.NewRuntime(t).WithPolicy("version: 1\nnetwork: {allow: [" + allowed.Name + "], dns: [" + rig.DNSAddress + "]}\n")
	b := a.bundle().Join(specs.NetworkNamespace, internet.Namespace().Path)
	b.Bind(rig.WriteFile(t, rig.TempDir(t)+"/resolv.conf", "nameserver "+rig.DNSAddress+"\n"), "/etc/resolv.conf")
	c := rt.Start(b)
	a.prints("wget -qO- http://"+allowed.Name, "hello")
	a.ok("{ while :; do nc " + denied.IPv4 + " 80; done & } </dev/null >/dev/null 2>&1")
	images := checkpoint(t, c)

	// Nothing has sealed this namespace, and it reaches every host.
	fresh := internet.Namespace().Path
	rig.Do(t, "nsenter", "--net="+fresh, rig.Probe(), "dial", "tcp", denied.IPv4+":443").OK()
	restore(rt.Container(b.Join(specs.NetworkNamespace, fresh)), images).OK()

	a.prints("wget -qO- http://"+allowed.Name, "hello")
	a.fails("wget -qO- http://"+denied.Name, "bad address")
	if seen := denied.Seen("tcp " + denied.IPv4 + ":80"); len(seen) > 0 {
		t.Errorf("the denied host saw %v", seen)
	}
}

func TestRestoreAppliesPathRulesToWhatAppearedSince(t *testing.T) {
	t.Parallel()
	a := newAgent(t)
	workspace := rig.Tree(t, map[string]string{"main.c": ""})
	c := rig.NewRuntime(t).Start(a.bundle().Bind(workspace, "/workspace"))
	a.ok("true")
	images := checkpoint(t, c)
	rig.WriteFile(t, workspace+"/.netrc", "secret")
	restore(c, images).OK()
	a.prints("cat /workspace/.netrc", "")
	c.Shell(showLabel).Prints(a.ok(showLabel))
}

func TestRestoreWakesOnlyWhatWasRunning(t *testing.T) {
	t.Parallel()
	a := newAgent(t)
	c := rig.NewRuntime(t).Start(a.bundle())
	a.ok("{ sleep 600 & running=$!; sleep 600 & stopped=$!; } </dev/null >/dev/null 2>&1; kill -STOP $stopped")
	const states = "cut -d' ' -f3 /proc/$running/stat /proc/$stopped/stat"
	settled := func() bool { return a.ok(states) == "S\nT" }
	rig.Eventually(t, "one process to sleep and one to stop", settled)
	restore(c, checkpoint(t, c)).OK()
	rig.Eventually(t, "both to be as they were", settled)
}

func TestRestoreReturnsASessionsFilesToTheCheckpoint(t *testing.T) {
	t.Parallel()
	a := newAgent(t)
	base := rig.Tree(t, map[string]string{"notes": "base\n"})
	rt := rig.NewRuntime(t).WithPolicy("version: 1\nfilesystem: {overlay: [/workspace]}\n")
	b := a.bundle().Bind(base, "/workspace")
	c := rt.Start(b, "--session", "work")
	a.ok("exec 7>>/workspace/notes; echo before >&7")
	images := checkpoint(t, c, "--leave-running")
	a.ok("echo lost >&7; touch /workspace/later")
	c.Do("delete", "--force").OK()

	for _, flags := range [][]string{nil, {"--session", "forked"}} {
		c = rt.Container(b)
		restore(c, images, flags...).OK()
		a.prints("echo after >&7; cat /workspace/*", "base\nbefore\nafter")
		a.prints("ls /workspace", "notes")
		c.Do("delete", "--force").OK()
	}
	rt.Do("session", "diff", "--name-status", "forked").Prints("M\t/workspace/notes")
	if got := rig.ReadFile(t, base+"/notes"); got != "base\n" {
		t.Errorf("the host's file holds %q", got)
	}
}

func TestCheckpointAndRestoreThroughDocker(t *testing.T) {
	a := newAgent(t)
	d := rig.NewDocker(t)
	t.Parallel() // Only now: on a busy guest, dockerd gives up waiting for containerd.
	id := d.Start("--network", "none", "--read-only", "--volume", a.control+":/control", rig.Busybox, "sh", "-c", agentScript)
	a.ok("remembered=42")
	before := a.ok(showConfinement)
	d.Do("checkpoint", "create", id, "first").OK()
	d.Do("wait", id).OK()
	d.Do("start", "--checkpoint", "first", id).OK()
	a.prints("echo $remembered", "42")
	a.prints(showConfinement, before)
	a.fails("touch /file", "Read-only file system")
}

func TestRestoreLeavesTheHostsCgroupOptionsAlone(t *testing.T) {
	options := func() string {
		return rig.Do(t, "findmnt", "--noheadings", "--output", "OPTIONS", "/sys/fs/cgroup").OK()
	}
	rig.Do(t, "mount", "--options", "remount,nsdelegate", "/sys/fs/cgroup").OK()
	before := options()
	a := newAgent(t)
	c := rig.NewRuntime(t).Start(a.bundle())
	a.ok("true")
	restore(c, checkpoint(t, c)).OK()
	if after := options(); after != before {
		t.Errorf("the options were %s, and are %s", before, after)
	}
}

func TestRestoreChecksWhatCameBack(t *testing.T) {
	t.Parallel()
	a := newAgent(t)
	rt, b := rig.NewRuntime(t), a.bundle()
	dump := func(rt *rig.Runtime) string {
		c := rt.Start(b)
		a.ok("true")
		return checkpoint(t, c)
	}
	confined, unconfined := dump(rt), dump(rt.Compat())
	restore(rt.Container(b), unconfined).Fails(`made under policy "compat"`)
	c := rt.Compat().Container(b)
	restore(c, unconfined).OK()
	a.prints("grep ^Seccomp: /proc/self/status", "Seccomp:\t0")
	c.Do("delete", "--force").OK()

	// As when runc dumps into the folder of an earlier checkpoint.
	rig.WriteFile(t, unconfined+"/agentrun.json", rig.ReadFile(t, confined+"/agentrun.json"))
	restore(rt.Container(b), unconfined).Fails("less confined")
	rt.CheckNothingLeft()

	restore(rt.Container(b), confined, "--lsm-profile", "apparmor:unconfined").OK()
	checkGenerated(t, a.ok(showLabel))
}
