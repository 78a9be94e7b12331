package bench

import (
	"os/exec"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/agentrun/agentrun/tests/rig"
)

func BenchmarkRun(b *testing.B) {
	var contenders []contender
	for _, p := range runtimes(b) {
		contenders = append(contenders, timed(b, p.name, p.launch("run", dockerBundle(b, "/bin/true"))))
	}
	if _, err := exec.LookPath("bwrap"); err == nil {
		// It is the floor: namespaces, but no cgroup and no filter.
		rootfs := rig.NewBundle(b).Rootfs
		contenders = append(contenders, timed(b, "bubblewrap", func() *exec.Cmd {
			return exec.Command("bwrap", "--unshare-all", "--bind", rootfs, "/", "--proc", "/proc", "--dev", "/dev", "/bin/true")
		}))
	}
	row{title: "run /bin/true", unit: "ms", target: 0.55, rounds: 120}.compare(b, contenders...)
}

func BenchmarkExec(b *testing.B) {
	var contenders []contender
	for _, p := range runtimes(b) {
		id := p.start(b, dockerBundle(b))
		contenders = append(contenders, timed(b, p.name, func() *exec.Cmd { return p.command("exec", id, "/bin/true") }))
	}
	row{title: "exec /bin/true", unit: "ms", target: 0.40, rounds: 120}.compare(b, contenders...)
}

func BenchmarkRunWithGateAndOverlay(b *testing.B) {
	const policy = "{version: 1, network: {allow: [example.test]}, filesystem: {overlay: [/workspace]}}"
	workspace := rig.Tree(b, map[string]string{"README": "a project"})
	var contenders []contender
	for _, p := range []peer{runc(b, rig.RuncVersion), agentrun(b, rig.NewRuntime(b).WithPolicy(policy))} {
		bundle := dockerBundle(b, "/bin/true").Bind(workspace, "/workspace")
		contenders = append(contenders, timed(b, p.name, p.launch("run", bundle)))
	}
	row{title: "run, host-name allowlist and overlay", unit: "ms", target: 0.75, rounds: 120}.compare(b, contenders...)
}

func BenchmarkLaunchRate(b *testing.B) {
	const atOnce, each = 8, 5
	var contenders []contender
	for _, p := range runtimes(b) {
		var lanes []func() *exec.Cmd
		for range atOnce {
			lanes = append(lanes, p.launch("run", dockerBundle(b, "/bin/true")))
		}
		contenders = append(contenders, contender{name: p.name, measure: func() float64 {
			start := time.Now()
			var group errgroup.Group
			for _, next := range lanes {
				group.Go(func() (err error) {
					for i := 0; i < each && err == nil; i++ {
						_, err = timeCommand(next())
					}
					return err
				})
			}
			rig.Must(b, group.Wait())
			return atOnce * each / time.Since(start).Seconds()
		}})
	}
	row{title: "launches, 8 at once", unit: "/s", higherIsBetter: true, target: 1.8, rounds: 15}.compare(b, contenders...)
}
