package integration

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/agentrun/agentrun/tests/rig"
)

func shellHook(script string) []specs.Hook {
	return []specs.Hook{{Path: "/bin/sh", Args: []string{"sh", "-c", script}, Env: []string{"PATH=/usr/bin:/bin"}}}
}

func TestRuncHooksRunInOrderWithTheState(t *testing.T) {
	likeRunc(t, func(t *testing.T, rt *rig.Runtime) {
		dir := rig.TempDir(t)
		record := func(dir, name string) []specs.Hook {
			return shellHook("cd " + dir + " && echo " + name + " >>order && cat >" + name)
		}
		order := func() string { return strings.Join(strings.Fields(rig.ReadFile(t, filepath.Join(dir, "order"))), " ") }
		b := rig.NewBundle(t).Bind(dir, "/record")
		b.Spec.Hooks = &specs.Hooks{
			Prestart:       record(dir, "prestart"),
			CreateRuntime:  record(dir, "createRuntime"),
			StartContainer: record("/record", "startContainer"),
			Poststart:      record(dir, "poststart"),
			Poststop:       record(dir, "poststop"),
		}
		c := rt.Create(b)
		pid := c.State().Pid
		// libcontainer runs poststart as soon as init is set up, which is early.
		wantSame(t, "after create", strings.TrimSuffix(order(), " poststart"), "prestart createRuntime")
		c.Do("start").OK()
		rig.Eventually(t, "the hooks of start", func() bool { return strings.Contains(order(), "startContainer") })
		c.Do("delete", "--force").OK()
		wantSame(t, "hooks that ran", len(strings.Fields(order())), 5)

		for hook, status := range map[string]specs.ContainerState{"createRuntime": specs.StateCreating, "poststop": specs.StateStopped} {
			var state specs.State
			rig.Do(t, "cat", filepath.Join(dir, hook)).JSON(&state)
			want := specs.State{Version: specs.Version, ID: c.ID, Status: status, Bundle: b.Dir}
			if status != specs.StateStopped {
				want.Pid = pid
			}
			wantSame(t, hook+"'s input", state, want)
		}
	})
}

func TestRuncFailedHookStopsTheContainer(t *testing.T) {
	likeRunc(t, func(t *testing.T, rt *rig.Runtime) {
		failing := shellHook("echo the hook objects >&2; exit 1")
		slow := shellHook("exec sleep 3600")
		slow[0].Timeout = new(1)
		for _, test := range []struct {
			hooks specs.Hooks
			says  string
		}{
			{specs.Hooks{CreateRuntime: failing}, "the hook objects"},
			{specs.Hooks{StartContainer: failing}, "the hook objects"},
			{specs.Hooks{Poststart: failing}, "the hook objects"},
			{specs.Hooks{CreateRuntime: slow}, "timeout"},
		} {
			b := rig.NewBundle(t, "touch", "/ran")
			b.Spec.Hooks = &test.hooks
			rt.Run(b).Fails(test.says)
			if _, err := os.Stat(filepath.Join(b.Rootfs, "ran")); err == nil {
				t.Error("the program ran")
			}
			rt.CheckNothingLeft()
		}
	})
}

func TestRuncPoststartHookMayCallTheRuntime(t *testing.T) {
	likeRunc(t, func(t *testing.T, rt *rig.Runtime) {
		b := rig.NewBundle(t, "true")
		c := rt.Container(b)
		update := c.Command("update", "--pids-limit", "50")
		b.Spec.Hooks = &specs.Hooks{Poststart: []specs.Hook{{Path: update.Path, Args: update.Args, Timeout: new(60)}}}
		c.Launch("run").Wait().OK()
	})
}
