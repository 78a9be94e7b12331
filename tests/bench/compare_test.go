package bench

import (
	"cmp"
	"math/rand/v2"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/agentrun/agentrun/tests/rig"
)

// row is one line of comparison in the report.
type row struct {
	title string
	// unit is what the contenders measure, as in "ms".
	unit           string
	higherIsBetter bool
	// target is the ratio to the baseline that the second contender should reach, or 0.
	target float64
	rounds int
	// budget means that the baseline is a fixed amount, and the figure a single one.
	budget bool
}

// contender is one side of a comparison.
type contender struct {
	name string
	// measure does the work once, and returns a figure in the row's unit.
	measure func() float64
	// peakMiB, if set, does the work once more, for its peak memory.
	peakMiB func() float64
}

// series is what one contender measured.
type series struct {
	name    string
	samples []float64
	// rounds has the round of each sample, unless there is one for every round.
	rounds  []int
	peakMiB float64
}

// result is a finished row. Its first series is the baseline.
type result struct {
	row
	series []series
}

// patience is how many times the baseline's time a further peer may take over a
// row. A slower one sits out rounds, evenly, to stay within that.
const patience = 2

var report []result

// compare measures the contenders in turns, and reports them. The first is the
// baseline of the ratios, and the second is the one that the target is for.
func (r row) compare(b *testing.B, contenders ...contender) {
	b.Helper()
	r.record(b, r.interleave(contenders...)...)
}

func (r row) interleave(contenders ...contender) []series {
	return interleave(cmp.Or(int(*roundsFlag), r.rounds), contenders)
}

// interleave takes the contenders in a new order each round. A run leaves the
// kernel work to do, such as freeing a namespace, which must not always fall on
// the same neighbour.
func interleave(rounds int, contenders []contender) []series {
	all := make([]series, len(contenders))
	for i, c := range contenders {
		all[i].name = c.name
		c.measure() // fills the caches
		if c.peakMiB != nil {
			all[i].peakMiB = c.peakMiB()
		}
	}
	random := rand.New(rand.NewPCG(1, 1))
	spent := make([]time.Duration, len(contenders))
	for round := range rounds {
		for _, i := range random.Perm(len(contenders)) {
			if i > 1 && spent[i] > patience*spent[0] {
				continue
			}
			start := time.Now()
			all[i].samples = append(all[i].samples, contenders[i].measure())
			all[i].rounds = append(all[i].rounds, round)
			spent[i] += time.Since(start)
		}
	}
	return all
}

// record reports series whose samples are in step, round by round.
func (r row) record(b *testing.B, all ...series) {
	b.ReportMetric(0, "ns/op") // the time of the whole function means nothing
	report = append(report, result{r, all})
}

// timed is a contender that runs a command, in milliseconds.
func timed(b *testing.B, name string, command func() *exec.Cmd) contender {
	return contender{
		name:    name,
		measure: func() float64 { return milliseconds(b, command()) },
		peakMiB: func() float64 { return peakMiB(b, command()) },
	}
}

// milliseconds times a command, which must succeed.
func milliseconds(b *testing.B, cmd *exec.Cmd) float64 {
	b.Helper()
	elapsed, err := timeCommand(cmd)
	rig.Must(b, err)
	return float64(elapsed) / float64(time.Millisecond)
}

// peakMiB returns the peak resident size of the largest process that a command
// waited for. time(1) has to start it: a child of ours would inherit our peak.
func peakMiB(b *testing.B, cmd *exec.Cmd) float64 {
	b.Helper()
	rig.Require(b, "time")
	output := filepath.Join(rig.TempDir(b), "peak")
	milliseconds(b, exec.Command("time", append([]string{"--format=%M", "--output", output}, cmd.Args...)...))
	kib, err := strconv.ParseFloat(strings.TrimSpace(rig.ReadFile(b, output)), 64)
	rig.Must(b, err)
	return kib / 1024
}
