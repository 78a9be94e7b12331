package bench

import (
	"cmp"
	"flag"
	"fmt"
	"os/exec"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/agentrun/agentrun/tests/rig"
)

var crowdFlag = flag.Int("crowd", 500, "how many sandboxes BenchmarkCrowd keeps running")

// BenchmarkCrowd has a crowd come and go once in each round, and takes the median
// of some creates before it and some in it. runc's row, in the same crowd, shows
// how much of the growth is the kernel's.
func BenchmarkCrowd(b *testing.B) {
	const (
		rounds, createsInARound = 11, 15
		// settling lets the kernel finish with a crowd that has just come or gone.
		settling = 3 * time.Second
	)
	peers := []peer{agentrun(b, rig.NewRuntime(b)), runc(b, rig.RuncVersion)}
	var contenders []contender
	var sides [][]series
	for _, p := range peers {
		contenders = append(contenders, creating(b, p))
		sides = append(sides, []series{{name: "alone"}, {name: "crowded"}})
	}
	measure := func(side int) {
		time.Sleep(settling)
		for i, s := range interleave(createsInARound, contenders) {
			sides[i][side].samples, sides[i][side].peakMiB = append(sides[i][side].samples, s.median()), s.peakMiB
		}
	}
	crowd := newCrowd(b, peers[0])
	for range cmp.Or(int(*roundsFlag), rounds) {
		measure(0)
		crowd.come()
		measure(1)
		crowd.goAway()
	}
	row{title: fmt.Sprintf("create, %d running", *crowdFlag), unit: "ms", target: 1.2}.record(b, sides[0]...)
	row{title: "runc's create, in the same crowd", unit: "ms"}.record(b, sides[1]...)
}

// creating times create, and not the delete that follows it.
func creating(b *testing.B, p peer) contender {
	next := p.launch("create", dockerBundle(b))
	once := func(measure func(*testing.B, *exec.Cmd) float64) float64 {
		create := next()
		defer milliseconds(b, p.command("delete", "--force", create.Args[len(create.Args)-1]))
		return measure(b, create)
	}
	return contender{p.name, func() float64 { return once(milliseconds) }, func() float64 { return once(peakMiB) }}
}

// crowd is many sleeping sandboxes, each with a cgroup of its own.
type crowd struct {
	b *testing.B
	peer
	// bundles is keyed by ID.
	bundles map[string]string
}

func newCrowd(b *testing.B, p peer) crowd {
	c := crowd{b, p, map[string]string{}}
	sleeper := dockerBundle(b)
	sleeper.Spec.Root.Path = sleeper.Rootfs
	for range *crowdFlag {
		sleeper.Dir = rig.TempDir(b)
		c.bundles[newID()] = sleeper.Save()
	}
	b.Cleanup(c.goAway)
	return c
}

func (c crowd) come() {
	c.each(func(id string) *exec.Cmd { return c.command("run", "--detach", "--bundle", c.bundles[id], id) })
}

func (c crowd) goAway() {
	c.each(func(id string) *exec.Cmd { return c.command("delete", "--force", id) })
}

func (c crowd) each(command func(id string) *exec.Cmd) {
	var group errgroup.Group
	group.SetLimit(8)
	for id := range c.bundles {
		group.Go(func() error {
			_, err := timeCommand(command(id))
			return err
		})
	}
	rig.Must(c.b, group.Wait())
}
