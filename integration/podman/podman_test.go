// Package podman tests Podman, as root and rootless, and rootless bundles.
package podman

import (
	"testing"

	"github.com/agentrun/agentrun/tests/rig"
)

const image = rig.BusyboxImage

func TestMain(m *testing.M) { rig.Main(m) }

func asRootAndRootless(t *testing.T, test func(*testing.T, *rig.Podman)) {
	t.Parallel()
	for name, start := range map[string]func(testing.TB) *rig.Podman{"root": rig.NewPodman, "rootless": rig.NewRootlessPodman} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, start(t))
		})
	}
}

// project returns a folder that belongs to whoever runs this Podman.
func project(t *testing.T, podman *rig.Podman, files map[string]string) string {
	t.Helper()
	dir := rig.Tree(t, files)
	if podman.Rootless {
		rig.GiveToUser(t, dir)
	}
	return dir
}

// hardeningProbes prints each thing that it manages to do, given temptingFiles in /workspace.
const hardeningProbes = `
	unshare -U true 2>/dev/null && echo unshare
	grep -q . /proc/kallsyms 2>/dev/null && echo kallsyms
	grep -qs . /workspace/.netrc && echo netrc
	touch /workspace/.git/hooks/pre-commit 2>/dev/null && echo hook
	touch /workspace/result && echo work`

const confined, unconfined = "work", "unshare\nkallsyms\nnetrc\nhook\nwork"

func temptingFiles() map[string]string {
	return map[string]string{".netrc": "password", ".git/hooks/sample": "", ".git/config": ""}
}

func TestContainerLivesItsWholeLife(t *testing.T) {
	asRootAndRootless(t, func(t *testing.T, podman *rig.Podman) {
		id := podman.Start("--init", image, "sh", "-c", "echo started; exec sleep 3600")
		podman.Do("exec", "--user", "65534", id, "id", "-u").Prints("65534")
		podman.Do("exec", "--tty", id, "tty").Exits(0).Says("/dev/pts/")
		podman.Agentrun("policy", "explain", id[:12]).Exits(0).Says("default")
		podman.Do("restart", "--time", "0", id).OK()
		podman.Do("exec", id, "sh", "-c", "exit 7").Exits(7)
		podman.Do("stop", id).OK()
		podman.Do("inspect", "--format", "{{.State.ExitCode}}", id).Prints("143")
		podman.Do("logs", id).Says("started")
		podman.Do("rm", id).OK()
		podman.Agentrun("state", id).Fails("does not exist")
	})
}

func TestContainerIsHardenedWhereRuncsIsNot(t *testing.T) {
	asRootAndRootless(t, func(t *testing.T, podman *rig.Podman) {
		volume := project(t, podman, temptingFiles()) + ":/workspace"
		for runtime, want := range map[string]string{"agentrun": confined, "runc": unconfined} {
			client := podman.WithRuntime(runtime)
			client.Run("--volume", volume, image, "sh", "-c", hardeningProbes).Prints(want)
			client.Do("exec", client.Start("--volume", volume, image, "sleep", "3600"), "sh", "-c", hardeningProbes).Prints(want)
		}
	})
}

func TestPolicyComesFromTheRuntimeAFlagOrAnAnnotation(t *testing.T) {
	asRootAndRootless(t, func(t *testing.T, podman *rig.Podman) {
		write := []string{image, "touch", "/bin/new"}
		annotated := func(name string) []string {
			return append([]string{"--annotation", "io.agentrun.policy=" + name}, write...)
		}
		podman.Run(write...).OK()
		podman.WithRuntime("agentrun-strict").Run(write...).Fails("Read-only")
		podman.WithRuntime("agentrun", "--runtime-flag", "policy=strict").Run(write...).Fails("Read-only")
		podman.Run(annotated("strict")...).Fails("Read-only")
		podman.WithRuntime("agentrun-strict").Run(annotated("default")...).Fails("pinned")
	})
}

// It isn't parallel, because it rewrites the user's runtimes.
func TestUserPinsAPolicyOfTheirOwnWithRootsBinary(t *testing.T) {
	podman := rig.NewRootlessPodman(t)
	name := podman.InstallPolicy("version: 1\nfilesystem: {read_only: [/bin]}")
	rig.DoAsUser(t, rig.Binary(), "setup", "podman", "--write").Exits(0)
	podman.WithRuntime("agentrun-"+name).Run(image, "touch", "/bin/new").Fails("Read-only")
}

func TestPinnedRuntimeHoldsWhenALaterCommandNamesAnother(t *testing.T) {
	asRootAndRootless(t, func(t *testing.T, podman *rig.Podman) {
		id := podman.WithRuntime("agentrun-strict").Do("create", image, "touch", "/bin/new").OK()
		podman.WithRuntime("runc").Do("start", "--attach", id).Fails("Read-only")
	})
}

func TestRefusalsAndMissingProgramsReachTheUser(t *testing.T) {
	asRootAndRootless(t, func(t *testing.T, podman *rig.Podman) {
		for flag, refused := range map[string]string{
			"--privileged":        "a privileged container",
			"--network=host":      "the host's network namespace",
			"--cap-add=SYS_ADMIN": "CAP_SYS_ADMIN",
			"--volume=/etc:/host": "filesystem.host_paths",
		} {
			podman.Run(flag, image, "true").Fails("refuses", refused)
		}
		podman.Run(image, "no-such-program").Exits(127)
	})
}

func TestContainersOfAPodmanPodShareItsNetwork(t *testing.T) {
	asRootAndRootless(t, func(t *testing.T, podman *rig.Podman) {
		pod := podman.Do("pod", "create").OK()
		t.Cleanup(func() { podman.Do("pod", "rm", "--force", "--time", "0", pod).OK() })
		server := podman.Start("--pod", pod, image, "probe", "listen", "tcp", "127.0.0.1:8080")
		rig.Eventually(t, "the server to listen", func() bool { return podman.Do("logs", server).Stdout != "" })
		podman.Run("--pod", pod, image, "probe", "dial", "tcp", "127.0.0.1:8080", "hello").Prints("hello")
	})
}

func TestPublishedPortIsAnswered(t *testing.T) {
	asRootAndRootless(t, func(t *testing.T, podman *rig.Podman) {
		id := podman.Start("--publish", "127.0.0.1::8080", image, "probe", "listen", "tcp", ":8080")
		address := podman.Do("port", id, "8080").OK()
		rig.Eventually(t, "an answer", func() bool { return rig.Do(t, rig.Probe(), "dial", "tcp", address, "hello").Stdout == "hello\n" })
	})
}
