package integration

import (
	"fmt"
	"os"
	"regexp"
	"testing"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/agentrun/agentrun/tests/rig"
)

// These stop short of CRIU. The tests that run it are in the guest's suite.

func TestCheckpointRefusalsLeaveTheContainerRunning(t *testing.T) {
	t.Parallel()
	rt := rig.NewRuntime(t)
	workspace, images := rig.TempDir(t), rig.TempDir(t)
	link := rig.TempDir(t) + "/link"
	rig.Must(t, os.Symlink(workspace, link))
	b := rig.NewBundle(t).Bind(workspace, "/workspace")
	refused := func(c *rig.Container, phrase string, flags ...string) {
		t.Helper()
		c.Do("checkpoint", append([]string{"--image-path", images}, flags...)...).Fails(phrase)
		if status := c.State().Status; status != specs.StateRunning {
			t.Errorf("the container is %s", status)
		}
	}

	c := rt.Start(b)
	for _, folder := range []string{workspace + "/new/images", link + "/images", b.Rootfs + "/images"} {
		refused(c, "the sandbox can write there", "--image-path", folder)
	}
	refused(c, "the sandbox can write there", "--work-path", workspace)
	refused(c, "must be relative", "--parent-path", images)
	refused(c, "invalid --parent-path", "--parent-path", "missing")
	refused(c, "use ADDRESS:PORT", "--page-server", "127.0.0.1")
	refused(c, "use soft, full, strict or ignore", "--manage-cgroups-mode", "hard")
	refused(c, `namespace "pid" is not supported`, "--empty-ns", "pid")

	secret := rig.WriteFile(t, rig.TempDir(t)+"/token", "secret")
	rig.Must(t, os.Chmod(secret, 0o600))
	exposed := rt.WithPolicy(fmt.Sprintf("version: 1\ncredentials: [{name: token, from: {file: %s}, env: TOKEN, expose: true}]\n", secret)).Start(b)
	refused(exposed, `exposed credential "token"`)
	refused(exposed, `exposed credential "token"`, "--pre-dump")

	refused(rt.WithPolicy("version: 1\nfilesystem: {overlay: [/workspace]}\nsession: {keep: never}\n").Start(b), "session.keep")

	hostNetwork := rt.WithPolicy("version: 1\nprocess: {host_namespaces: [network]}\nnetwork: {mode: open}\n")
	refused(hostNetwork.Start(rig.NewBundle(t).ShareHost(specs.NetworkNamespace)), "the host's network namespace", "--tcp-established")

	rt.Create(b).Do("checkpoint", "--image-path", images).Fails("in the created state")
	b.Spec.Annotations["org.criu.config"] = workspace + "/criu.conf"
	refused(rt.Start(b), "the annotation org.criu.config")

	for _, folder := range []string{workspace, images} {
		if entries, err := os.ReadDir(folder); err != nil || len(entries) > 0 {
			t.Errorf("%s holds %v: %v", folder, entries, err)
		}
	}
}

func TestRestoreRefusesACheckpointOfAnotherPolicyOrNone(t *testing.T) {
	t.Parallel()
	rt := rig.NewRuntime(t)
	workspace := rig.TempDir(t)
	b := rig.NewBundle(t).Bind(workspace, "/workspace")
	restore := func(rt *rig.Runtime, images string, flags ...string) rig.Result {
		defer rt.CheckNothingLeft()
		return rt.Container(b).Launch("restore", append([]string{"--detach", "--image-path", images}, flags...)...).Wait()
	}
	another := rig.Tree(t, map[string]string{"agentrun.json": `{"version": 1, "policy": "lax", "digest": "sha256:00"}`})
	none := rig.Tree(t, map[string]string{"inventory.img": ""})

	for _, rt := range []*rig.Runtime{rt, rt.Compat()} {
		restore(rt, another).Fails(`refuses a checkpoint made under policy "lax"`)
		restore(rt, none).Fails("refuses a checkpoint made under no policy")
	}
	restore(rt, none+"/missing").Fails("there is no checkpoint at")
	restore(rt, workspace).Fails("the sandbox can write there")
	restore(rt, another, "--no-pivot").Fails("--no-pivot")
}

func TestCheckpointAndRestoreTakeRuncsFlags(t *testing.T) {
	t.Parallel()
	for _, verb := range []string{"checkpoint", "restore"} {
		flags := regexp.MustCompile(`(?m)^\s+(--[a-z-]+)`).FindAllStringSubmatch(rig.NewRunc(t).Do(verb, "--help").OK(), -1)
		if len(flags) < 10 {
			t.Fatalf("runc %s has only %v", verb, flags)
		}
		ours := rig.NewRuntime(t).Do(verb, "--help")
		for _, flag := range flags {
			ours.Says(flag[1])
		}
	}
}
