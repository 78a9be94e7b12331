package bench

import (
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"text/tabwriter"

	"golang.org/x/sys/unix"

	"github.com/agentrun/agentrun/tests/rig"
)

// table lays the results out as Markdown that is also readable in a terminal.
func table(results []result) string {
	var text strings.Builder
	columns := tabwriter.NewWriter(&text, 0, 0, 1, ' ', 0)
	line := func(cells ...string) { fmt.Fprintf(columns, "| %s\t|\n", strings.Join(cells, "\t| ")) }
	line("", "", "median", "10th to 90th", "rounds", "ratio", "95% interval", "peak memory", "target")
	line("-", "-", "-", "-", "-", "-", "-", "-", "-")
	for _, r := range results {
		for i, s := range r.series {
			var title, interval, peak, target string
			if i == 0 {
				title = r.title
			}
			if low, high, ok := r.ratios(s).confidence(); ok && i > 0 {
				interval = fmt.Sprintf("%.3f to %.3f", low, high)
			}
			if s.peakMiB > 0 {
				peak = fmt.Sprintf("%.1f MiB", s.peakMiB)
			}
			if i == 1 {
				target = r.verdict()
			}
			line(title, s.name, fmt.Sprintf("%.1f %s", s.median(), r.unit), fmt.Sprintf("%.1f to %.1f", s.quantile(0.1), s.quantile(0.9)),
				fmt.Sprint(len(s.samples)), fmt.Sprintf("%.3fx", r.ratio(s)), interval, peak, target)
		}
	}
	_ = columns.Flush() // a Builder takes anything
	return text.String()
}

func (r result) verdict() string {
	if r.target == 0 {
		return ""
	}
	meets := func(ratio float64) bool { return ratio == r.target || (ratio > r.target) == r.higherIsBetter }
	verdict := "missed"
	if meets(r.ratio(r.series[1])) {
		verdict = "met"
	}
	switch low, high, ok := r.ratios(r.series[1]).confidence(); {
	case r.budget:
	case !ok:
		verdict += ", in too few rounds to tell"
	case meets(low) != meets(high):
		verdict += ", within the noise"
	}
	return fmt.Sprintf("%.2fx: %s", r.target, verdict)
}

// describeMachine names what the figures depend on.
func describeMachine() string {
	var name unix.Utsname
	_ = unix.Uname(&name) // it can't fail
	cgroups := "v1"
	if _, err := os.Stat("/sys/fs/cgroup/cgroup.controllers"); err == nil {
		cgroups = "v2"
	}
	lines := []string{fmt.Sprintf("Linux %s, %s, %d CPUs, cgroup %s", unix.ByteSliceToString(name.Release[:]), runtime.GOARCH, runtime.NumCPU(), cgroups)}
	for _, program := range []string{rig.Binary(), rig.CachedRunc(rig.RuncVersion), rig.CachedRunc(laterRunc()), crunPath(), "runsc", "bwrap"} {
		if output, err := exec.Command(program, "--version").Output(); err == nil {
			first, _, _ := strings.Cut(string(output), "\n")
			lines = append(lines, first)
		}
	}
	return strings.Join(lines, "\n")
}
