package bench

import (
	"flag"
	"fmt"
	"os/exec"
	"testing"

	"github.com/agentrun/agentrun/tests/rig"
)

var crowdFlag = flag.Int("crowd", 500, "how many sandboxes BenchmarkCrowd keeps running")

// A crowd takes too long to come and go for these to be measured in turns. The
// row for runc shows how much of the growth is the kernel's.
func BenchmarkCrowd(b *testing.B) {
	for _, name := range []string{"agentrun", "runc"} {
		b.Run(name, func(b *testing.B) {
			p, r := runc(b), row{title: fmt.Sprintf("%s create, %d running", name, *crowdFlag), unit: "ms", rounds: 40}
			if name == "agentrun" {
				p, r.target = agentrun(b, rig.NewRuntime(b)), 1.2
			}
			alone := r.interleave(creating(b, p, "alone"))
			sleeper := dockerBundle(b)
			for range *crowdFlag {
				p.start(b, sleeper)
			}
			r.record(b, append(alone, r.interleave(creating(b, p, "crowded"))...)...)
		})
	}
}

// creating times create, and not the delete that follows it.
func creating(b *testing.B, p peer, name string) contender {
	next := p.launch("create", dockerBundle(b))
	once := func(measure func(*testing.B, *exec.Cmd) float64) float64 {
		create := next()
		defer milliseconds(b, p.command("delete", "--force", create.Args[len(create.Args)-1]))
		return measure(b, create)
	}
	return contender{name, func() float64 { return once(milliseconds) }, func() float64 { return once(peakMiB) }}
}
