package stress

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/agentrun/agentrun/tests/rig"
)

// abreast is how many commands run at the same time.
const abreast = 10

// gatedPolicy gives a sandbox a gate and nothing else.
func (l *lab) gatedPolicy() string {
	return fmt.Sprintf("version: 1\nnetwork: {uplink: host, allow: [%s]}\n", l.later.Name)
}

// sealedScript is escapeScript for a namespace with no route, where any other
// address is unreachable with or without rules. They deny Docker's resolver.
const sealedScript = `
case $(probe dial udp 127.0.0.11:54 x) in EPERM*) ;; *) echo breach: network; esac
case $(probe syscall unshare 0) in ok*) echo breach: syscalls; esac
`

func TestLoadCheckOfSealingCanFail(t *testing.T) {
	l := newLab(t)
	said := l.plain.Compat().Run(rig.ShellBundle(t, sealedScript)).OK()
	if found := l.breaches(said); !slices.Equal(found, []string{"network", "syscalls"}) {
		t.Errorf("under compat it found %q", found)
	}
}

// crowd names containers that share a rootfs. The first of every ten has a gate,
// and each says "ready" once it has seen its network behave.
func (l *lab) crowd(count int) []*rig.Container {
	l.plain.WritePolicy("gated", l.gatedPolicy())
	containers := make([]*rig.Container, count)
	for i := range containers {
		runtime, script := l.plain, "true"
		if i%10 == 0 {
			runtime, script = l.plain.With("--policy", "gated"), "probe http "+l.url(l.later)
		}
		bundle := *l.bundle
		bundle.Dir, bundle.Spec.Root.Path = rig.TempDir(l.t), bundle.Rootfs
		bundle.Spec.Process.Args = []string{"sh", "-c", sealedScript + script + " && echo ready && " + stayScript}
		containers[i] = runtime.Container(&bundle)
	}
	return containers
}

// together runs a command for each container, several at a time. All must succeed.
func together(containers []*rig.Container, start func(*rig.Container) *rig.Process) {
	for batch := range slices.Chunk(containers, abreast) {
		var running []*rig.Process
		for _, c := range batch {
			running = append(running, start(c))
		}
		for _, p := range running {
			p.Wait().OK()
		}
	}
}

// verb returns a way to start `VERB ID ARGS...`. The verb may have flags.
func (l *lab) verb(verb string, args ...string) func(*rig.Container) *rig.Process {
	return func(c *rig.Container) *rig.Process {
		return rig.Spawn(l.t, l.plain.Command(slices.Concat(strings.Fields(verb), []string{c.ID}, args)...))
	}
}

func (l *lab) bringUp(containers []*rig.Container) {
	together(containers, func(c *rig.Container) *rig.Process { return c.Launch("create") })
	together(containers, l.verb("start"))
	for _, c := range containers {
		c.Await("ready")
		l.expectSealed(c.Stdout())
	}
}

func TestLoadOfManySandboxesAtOnce(t *testing.T) {
	l := newLab(t)
	containers := l.crowd(sized(20, 500))
	began := time.Now()
	l.bringUp(containers)
	took := time.Since(began)

	var states []specs.State
	l.plain.Do("list", "--format", "json").JSON(&states)
	running := len(slices.DeleteFunc(states, func(s specs.State) bool { return s.Status != specs.StateRunning }))
	helpers := len(rig.Helpers())
	if running != len(containers) || helpers != 2*len(containers)/10 {
		t.Errorf("%d of %d sandboxes are running, with %d gates and supervisors", running, len(containers), helpers)
	}
	together(containers, l.verb("exec", "true"))
	for batch := range slices.Chunk(containers, 10) {
		l.expectServed(batch[0], l.later)
	}
	together(containers, l.verb("delete --force"))
	l.expectNothingLeft()
	l.expectSealed("")
	t.Logf("%d sandboxes, %d of them with a gate, were up in %v", running, helpers/2, took.Round(time.Second/10))
}

func TestLoadOfStartStopCycles(t *testing.T) {
	l := newLab(t)
	cycles, began := sized(30, 5000), time.Now()
	for range cycles / abreast {
		containers := l.crowd(abreast)
		l.bringUp(containers)
		together(containers, l.verb("kill", "KILL"))
		for _, c := range containers {
			c.AwaitStatus(specs.StateStopped)
		}
		together(containers, l.verb("delete"))
		l.expectNothingLeft()
	}
	l.expectSealed("")
	t.Logf("%d cycles took %v", cycles, time.Since(began).Round(time.Second/10))
}
