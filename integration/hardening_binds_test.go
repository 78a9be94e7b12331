package integration

import (
	"net"
	"os"
	"path/filepath"
	"testing"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"github.com/agentrun/agentrun/tests/rig"
)

func TestHardeningBindMountsAreNosuidAndNodev(t *testing.T) {
	t.Parallel()
	withNull := func(t *testing.T, dir string) {
		rig.Must(t, unix.Mknod(filepath.Join(dir, "null"), unix.S_IFCHR|0o666, int(unix.Mkdev(1, 3))))
	}
	t.Run("nodev", protection{
		script: "cat /data/null", denial: "Permission denied",
		setUp: func(t *testing.T, b *rig.Bundle) {
			dir := rig.TempDir(t)
			withNull(t, dir)
			b.Bind(dir, "/data", "dev")
		},
	}.check)
	t.Run("nodev below", protection{
		script: "cat /data/below/null", denial: "Permission denied",
		setUp: func(t *testing.T, b *rig.Bundle) {
			dir := rig.TempDir(t)
			below := filepath.Join(dir, "below")
			rig.Must(t, os.Mkdir(below, 0o755))
			rig.Must(t, unix.Mount("tmpfs", below, "tmpfs", 0, ""))
			t.Cleanup(func() { rig.Must(t, unix.Unmount(below, unix.MNT_DETACH)) })
			withNull(t, below)
			b.Bind(dir, "/data")
		},
	}.check)
	// No-new-privileges would hide the effect of a setuid file, so this reads the flag.
	t.Run("nosuid", protection{
		script: `! grep " /data .*nosuid" /proc/mounts`, denial: "nosuid",
		setUp: func(t *testing.T, b *rig.Bundle) { b.Bind(rig.TempDir(t), "/data", "suid") },
	}.check)
}

// pretendHome adds a user to the world's own /etc/passwd, and returns their home.
func pretendHome(t *testing.T) string {
	t.Helper()
	home := filepath.Join(rig.TempDir(t), "someone")
	rig.WriteFile(t, filepath.Join(home, "project/file"), "")
	passwd, err := os.OpenFile("/etc/passwd", os.O_WRONLY|os.O_APPEND, 0)
	rig.Must(t, err)
	defer passwd.Close()
	_, err = passwd.WriteString("someone:x:4321:4321::" + home + ":/bin/sh\n")
	rig.Must(t, err)
	return home
}

// pretendSocket is a socket on which nothing answers.
func pretendSocket(t *testing.T, path string) string {
	t.Helper()
	rig.Must(t, os.MkdirAll(filepath.Dir(path), 0o755))
	listener, err := net.Listen("unix", path)
	rig.Must(t, err)
	t.Cleanup(func() { listener.Close() })
	return path
}

func TestHardeningRefusesDangerousBindSources(t *testing.T) {
	t.Parallel()
	rig.Require(t)
	home := pretendHome(t)
	link := filepath.Join(rig.TempDir(t), "innocent")
	rig.Must(t, os.Symlink("/etc", link))
	stores := rig.Tree(t, map[string]string{".ssh/id": "", ".aws/credentials": "", ".netrc": "", ".config/gh/hosts.yml": "", ".docker/config.json": ""})
	for name, source := range map[string]string{
		"the root":                   "/",
		"/etc":                       "/etc",
		"/run":                       "/run",
		"a symlink to /etc":          link,
		"/etc by a detour":           "/usr/../etc/.",
		"a home":                     home,
		"the folder above a home":    filepath.Dir(home),
		"an engine's socket":         pretendSocket(t, "/run/crio/crio.sock"),
		"the folder of that socket":  "/run/crio",
		"an engine's socket, moved":  pretendSocket(t, filepath.Join(rig.TempDir(t), "docker.sock")),
		"a folder of keys":           filepath.Join(stores, ".ssh"),
		"a file in a store":          filepath.Join(stores, ".aws/credentials"),
		"a store that is a file":     filepath.Join(stores, ".netrc"),
		"a store two levels down":    filepath.Join(stores, ".config/gh"),
		"Docker's registry password": filepath.Join(stores, ".docker/config.json"),
		"part of /proc":              "/proc/sys",
		"part of /sys":               "/sys/kernel",
		"/sys elsewhere":             "/sys",
		"/dev":                       "/dev",
	} {
		t.Run(name, func(t *testing.T) {
			b := rig.NewBundle(t)
			// Not recursive, or the control would hold on to other tests' mounts.
			b.Spec.Mounts = append(b.Spec.Mounts, specs.Mount{Source: source, Destination: "/data", Options: []string{"bind", "ro"}})
			checkRefused(t, b, "filesystem.")
		})
	}
	t.Run("but not a project in a home", func(t *testing.T) {
		rig.NewRuntime(t).Run(rig.NewBundle(t, "ls", "/data").Bind(filepath.Join(home, "project"), "/data")).Prints("file")
	})
}

func TestHardeningRefusesItsOwnFolders(t *testing.T) {
	t.Parallel()
	rt := rig.NewRuntime(t)
	for _, dir := range []string{rt.Root, rt.DataDir, filepath.Join(rt.DataDir, "sessions"), rt.PolicyDir, filepath.Dir(rt.Root)} {
		rig.Must(t, os.MkdirAll(dir, 0o700))
		b := rig.NewBundle(t).Bind(dir, "/data", "ro")
		wantRefusal(t, rt.Container(b).Launch("create").Wait().Exits(1), dir)
		rt.Compat().Create(b).Do("delete").OK()
	}
}

func TestHardeningAcceptsHarmlessBindSources(t *testing.T) {
	t.Parallel()
	rig.Require(t)
	shared, err := os.MkdirTemp("/dev/shm", "")
	rig.Must(t, err)
	b := rig.ShellBundle(t, "echo discarded >/sink && cat /sink /config && ls /shared").
		Bind("/dev/null", "/sink").Bind(shared, "/shared").Bind("/etc/hosts", "/config", "ro")
	*specMountAt(b, "/sys") = specs.Mount{Type: "none", Source: "/sys", Destination: "/sys", Options: []string{"rbind", "ro"}}
	rig.NewRuntime(t).Run(b).Exits(0).Says("localhost")
}
