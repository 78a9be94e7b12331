package podman

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/agentrun/agentrun/tests/rig"
)

// userBundle is a bundle of the ordinary user's, as `spec --rootless` writes it.
type userBundle struct {
	*rig.Bundle
	t  *testing.T
	id string
	// wrapper is a command that agentrun runs under.
	wrapper []string
}

func newUserBundle(t *testing.T, script string) *userBundle {
	t.Helper()
	b := &userBundle{Bundle: rig.NewBundle(t), t: t}
	b.id = "user-" + filepath.Base(b.Dir)
	b.agentrun("spec", "--rootless", "--bundle", rig.GiveToUser(t, b.Dir)).OK()
	b.Spec = new(specs.Spec)
	rig.Must(t, json.Unmarshal([]byte(rig.ReadFile(t, b.Dir+"/config.json")), b.Spec))
	b.Spec.Process.Terminal, b.Spec.Process.Args = false, []string{"sh", "-c", script}
	t.Cleanup(func() { b.agentrun("delete", "--force", b.id).OK() })
	return b
}

func (b *userBundle) agentrun(args ...string) rig.Result {
	b.t.Helper()
	line := slices.Concat(b.wrapper, []string{rig.UserBinary(b.t)}, args)
	return rig.DoAsUser(b.t, line[0], line[1:]...)
}

// run takes a policy's name, or its fields.
func (b *userBundle) run(policy string, flags ...string) rig.Result {
	b.t.Helper()
	if strings.Contains(policy, ":") {
		policy = rig.InstallUserPolicy(b.t, "version: 1\n"+policy)
	}
	config, err := json.Marshal(b.Spec) // Save would add a cgroup.
	rig.Must(b.t, err)
	rig.WriteFile(b.t, b.Dir+"/config.json", string(config))
	return b.agentrun(append([]string{"--policy", policy, "run", "--bundle", b.Dir, b.id}, flags...)...)
}

func (b *userBundle) workspace(files map[string]string) string {
	dir := rig.GiveToUser(b.t, rig.Tree(b.t, files))
	b.Bind(dir, "/workspace")
	return dir
}

func TestRootlessBundleIsHardened(t *testing.T) {
	t.Parallel()
	for policy, want := range map[string]string{"default": confined, "strict": confined, "compat": unconfined} {
		b := newUserBundle(t, "exec sleep 3600")
		b.workspace(temptingFiles())
		b.run(policy, "--detach").OK()
		b.agentrun("exec", b.id, "sh", "-c", hardeningProbes).Prints(want)
	}
}

func TestRootlessBundleWithoutACgroupGetsAProcessLimit(t *testing.T) {
	t.Parallel()
	b := newUserBundle(t, "awk '/Max processes/ {print $3, $4}' /proc/self/limits")
	b.run("default").Prints("4096 4096")
	if got := b.run("compat").OK(); got == "4096 4096" {
		t.Error("the control has the same limit")
	}
}

func TestRootlessBundleIsRefusedWhatCannotBeEnforced(t *testing.T) {
	t.Parallel()
	b := newUserBundle(t, "true")
	b.run("resources: {memory: 64MiB}").Fails("refuses to run without a cgroup", "delegate")
	b.run("process: {apparmor: required}").Fails("refuses", "AppArmor")
	b.ShareHost(specs.NetworkNamespace)
	b.run("default").Fails("refuses the host's network namespace")
}

func TestRootlessBundleReachesAllowedHostsThroughTheHost(t *testing.T) {
	t.Parallel()
	hosts := rig.NewInternet(t).Pair()
	b := newUserBundle(t, hosts.Script)
	b.run("network: {uplink: host, allow: [" + hosts.First.Name + "]}").Prints(rig.OnlyFirst)
	hosts.CheckSecondUnreached()
	b.agentrun("audit", "--denied", b.id).Exits(0).Says(hosts.Second.Name)
}

func TestRootlessBundleNeedsAUserNamespaceForASession(t *testing.T) {
	t.Parallel()
	const policy, remedy = "filesystem: {overlay: [/workspace]}", "unshare --user --map-root-user --mount"
	b := newUserBundle(t, "echo edited > /workspace/file")
	files := b.workspace(map[string]string{"file": "original\n"})
	b.run(policy).Fails("refuses a session", remedy)

	// In there, the user's own ID is 0.
	b.Spec.Linux.UIDMappings[0].HostID, b.Spec.Linux.GIDMappings[0].HostID = 0, 0
	b.wrapper = strings.Fields(remedy)
	b.run(policy).OK()
	rig.Do(t, "cat", files+"/file").Prints("original")
	b.wrapper = nil
	b.agentrun("session", "apply", "--yes", b.id).OK()
	rig.Do(t, "cat", files+"/file").Prints("edited")
}

func TestRootlessBundleGetsItsCredential(t *testing.T) {
	t.Parallel()
	vault := rig.GiveToUser(t, rig.Tree(t, map[string]string{"key": "the-real-key"}))
	b := newUserBundle(t, `echo "$KEY $(cat /run/secrets/key)"`)
	b.run(fmt.Sprintf("credentials: [{name: key, from: {file: %s/key}, env: KEY, file: /run/secrets/key, expose: true}]", vault)).
		Prints("the-real-key the-real-key")
}

func TestRootlessBundleCanHaveSubordinateUsers(t *testing.T) {
	t.Parallel()
	rig.Require(t, "newuidmap")
	b := newUserBundle(t, "exec sleep 3600")
	more := specs.LinuxIDMapping{ContainerID: 1, HostID: rig.FirstSubordinateID, Size: 65536}
	b.Spec.Linux.UIDMappings, b.Spec.Linux.GIDMappings = append(b.Spec.Linux.UIDMappings, more), append(b.Spec.Linux.GIDMappings, more)
	b.Spec.Process.User = specs.User{UID: 1000, GID: 1000}
	b.run("default", "--detach").OK()
	b.agentrun("exec", b.id, "sh", "-c", "id -u; cat /proc/kallsyms | wc -c").Prints("1000\n0")
}
