// Package stress kills agentrun at random moments, starves it of disk and loads
// it, and checks its promises afterwards.
//
// No test here is parallel: each one counts everything in the world as its own.
package stress

import (
	"flag"
	"math/rand/v2"
	"testing"

	"github.com/agentrun/agentrun/tests/rig"
)

var (
	full = flag.Bool("full", false, "run at full size, not a quick sample")
	seed = flag.Uint64("seed", 1, "seed the random moments and orders")
)

func TestMain(m *testing.M) { rig.Main(m) }

// sized chooses between the size of a sample and that of a full run.
func sized(sample, whole int) int {
	if *full {
		return whole
	}
	return sample
}

// newRandom gives each test a sequence of its own, whichever others run.
func newRandom(t *testing.T) *rand.Rand {
	var stream uint64
	for _, char := range t.Name() {
		stream = 31*stream + uint64(char)
	}
	return rand.New(rand.NewPCG(*seed, stream))
}
