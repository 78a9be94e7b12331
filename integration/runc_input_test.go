package integration

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"github.com/agentrun/agentrun/tests/rig"
)

func TestBadConfigFileIsNamed(t *testing.T) {
	t.Parallel()
	writing := func(content string) func(string) error {
		return func(path string) error { return os.WriteFile(path, []byte(content), 0o644) }
	}
	for name, test := range map[string]struct {
		create func(path string) error
		says   string
	}{
		"missing":    {func(string) error { return nil }, "config.json"},
		"empty":      {writing(""), "config.json"},
		"truncated":  {writing(`{"ociVersion": "1.0.2", "process": {`), "config.json"},
		"mistyped":   {writing(`{"process": {"args": "sh"}}`), "args"},
		"null":       {writing("null"), "config.json"},
		"no process": {writing(`{"root": {"path": "."}}`), "process"},
		"oversized":  {writing("{" + strings.Repeat(" ", 8<<20) + "}"), "8 MiB"},
		"a folder":   {func(path string) error { return os.Mkdir(path, 0o755) }, "config.json"},
		"a FIFO":     {func(path string) error { return unix.Mkfifo(path, 0o644) }, "config.json"},
		"endless":    {func(path string) error { return os.Symlink("/dev/zero", path) }, "config.json"},
	} {
		t.Run(name, func(t *testing.T) {
			rt, dir := rig.NewRuntime(t), rig.TempDir(t)
			rig.Must(t, test.create(filepath.Join(dir, "config.json")))
			wantOneLineError(t, rt.Do("run", "--bundle", dir, "box"), test.says)
			rt.CheckNothingLeft()
		})
	}
}

func TestBadSpecIsNamed(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		spoil func(*specs.Spec)
		says  string
	}{
		"missing rootfs":      {func(s *specs.Spec) { s.Root.Path = "absent" }, "absent"},
		"rootfs is a file":    {func(s *specs.Spec) { s.Root.Path = "config.json" }, "config.json"},
		"no root":             {func(s *specs.Spec) { s.Root = nil }, "root"},
		"no linux section":    {func(s *specs.Spec) { s.Linux = nil }, "namespace"},
		"no args":             {func(s *specs.Spec) { s.Process.Args = nil }, "args"},
		"relative cwd":        {func(s *specs.Spec) { s.Process.Cwd = "tmp" }, "absolute"},
		"missing program":     {func(s *specs.Spec) { s.Process.Args = []string{"absent"} }, "executable file not found"},
		"program is a folder": {func(s *specs.Spec) { s.Process.Args = []string{"/etc"} }, "is a directory"},
		"unknown rlimit":      {func(s *specs.Spec) { s.Process.Rlimits[0].Type = "RLIMIT_LUCK" }, "RLIMIT_LUCK"},
		"unknown namespace": {func(s *specs.Spec) {
			s.Linux.Namespaces = append(s.Linux.Namespaces, specs.LinuxNamespace{Type: "dream"})
		}, "dream"},
		"missing bind source": {func(s *specs.Spec) {
			s.Mounts = append(s.Mounts, specs.Mount{Source: "/absent", Destination: "/x", Options: []string{"bind"}})
		}, "/absent"},
		"newline in a path":    {func(s *specs.Spec) { s.Root.Path = "two\nlines" }, "lines"},
		"unknown policy":       {func(s *specs.Spec) { s.Annotations["io.agentrun.policy"] = "absent" }, "absent"},
		"compat by annotation": {func(s *specs.Spec) { s.Annotations["io.agentrun.policy"] = "compat" }, "compat"},
	} {
		t.Run(name, func(t *testing.T) {
			rt, b := rig.NewRuntime(t), rig.NewBundle(t)
			test.spoil(b.Spec)
			wantOneLineError(t, rt.Container(b).Launch("create").Wait(), test.says)
			rt.CheckNothingLeft()
		})
	}
}

func TestBadIDIsRefusedByEveryVerb(t *testing.T) {
	t.Parallel()
	rt, bundle := rig.NewRuntime(t), rig.NewBundle(t).Save()
	neighbour := rig.WriteFile(t, filepath.Join(rt.Root, "../neighbour/file"), "kept")
	for _, id := range []string{"", ".", "..", "../neighbour", "a/b", "a b", "a\nb", strings.Repeat("x", 2000)} {
		wantOneLineError(t, rt.Do("create", "--bundle", bundle, id))
		wantOneLineError(t, rt.Do("state", id))
		wantOneLineError(t, rt.Do("delete", id))
		rt.Do("delete", "--force", id)
	}
	wantSame(t, "a file beside the root", rig.ReadFile(t, neighbour), "kept")
	rt.CheckNothingLeft()
}

func TestDuplicateIDLeavesTheFirstContainerAlone(t *testing.T) {
	t.Parallel()
	rt := rig.NewRuntime(t)
	c := rt.Start(rig.NewBundle(t))
	for _, verb := range []string{"create", "run"} {
		wantOneLineError(t, rt.Do(verb, "--bundle", rig.NewBundle(t).Save(), c.ID), "exists")
	}
	c.Exec("echo", "still here").Prints("still here")
}

func TestUnwritablePidFileLeavesNothing(t *testing.T) {
	t.Parallel()
	rt := rig.NewRuntime(t)
	wantOneLineError(t, rt.Container(rig.NewBundle(t)).Launch("create", "--pid-file", "/absent/pid").Wait(), "/absent")
	rt.CheckNothingLeft()
}

func TestRuncBadCommandLines(t *testing.T) {
	likeRunc(t, func(t *testing.T, rt *rig.Runtime) {
		for verb := range strings.FieldsSeq("create run start state kill delete pause resume ps events update") {
			rt.Do(verb).Exits(1)
		}
		for verb := range strings.FieldsSeq("start state kill delete pause resume ps events update") {
			rt.Do(verb, "unknown").Exits(1).Says("does not exist")
		}
		rt.Do("state", "one", "two").Exits(1).Says("argument")
		rt.Do("list", "--colour").Exits(1).Says("colour")
		rt.Do("--log-format", "xml", "list").Exits(1).Says("xml")
		rt.With("--rootless", "perhaps").Run(rig.NewBundle(t, "true")).Exits(1).Says("perhaps")
		rt.With("--rootless", "false").Run(rig.NewBundle(t, "true")).OK()
		rt.Do("dance").Fails("dance")
	})
}

func TestCgroupManagerFlagChoosesTheDriver(t *testing.T) {
	t.Parallel()
	rt, b := rig.NewRuntime(t), rig.NewBundle(t, "true")
	rt.With("--cgroup-manager", "cgroupfs").Run(b).OK()
	// Only that driver refuses a cgroupsPath that isn't slice:prefix:name.
	rt.With("--cgroup-manager", "systemd").Run(b).Fails("slice:prefix:name")
	rt.With("--cgroup-manager", "disabled").Run(b).Fails(`"disabled"`, "cgroupfs or systemd")
	rt.With("--cgroup-manager", "cgroupfs", "--systemd-cgroup").Run(b).Fails("contradicts")
}
