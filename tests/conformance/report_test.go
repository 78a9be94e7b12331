package conformance

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

// report is one run of one of the suite's programs.
type report struct {
	// checks are its TAP results, in order.
	checks   []check
	finished bool
	// errors counts its diagnostics of that name. The programs that test hooks report in no other way.
	errors int
	stderr string
}

type check struct {
	line string
	// passed is false for a skipped check.
	passed bool
}

func parseReport(stdout string, exitCode int, stderr string) report {
	r := report{finished: exitCode == 0, stderr: stderr}
	for line := range strings.SplitSeq(stdout, "\n") {
		if ok := strings.HasPrefix(line, "ok "); ok || strings.HasPrefix(line, "not ok ") {
			r.checks = append(r.checks, check{line: line, passed: ok && !strings.Contains(line, "# SKIP")})
		} else if strings.HasPrefix(strings.TrimSpace(line), `"error":`) {
			r.errors++
		}
	}
	return r
}

func (r report) passes() int {
	return len(slices.DeleteFunc(slices.Clone(r.checks), func(c check) bool { return !c.passed }))
}

// shortfall lists what the reference passed and r didn't. Checks are paired by
// position, because their descriptions hold random IDs and paths.
func (r report) shortfall(reference report) []string {
	var lost []string
	if reference.finished && !r.finished {
		lost = append(lost, "the program failed: "+r.stderr)
	}
	if r.errors > reference.errors {
		lost = append(lost, fmt.Sprintf("it reported %d errors, not %d: %s", r.errors, reference.errors, r.stderr))
	}
	for i, want := range reference.checks {
		switch {
		case !want.passed:
		case i >= len(r.checks):
			return append(lost, fmt.Sprintf("it stopped before %q: %s", want.line, r.stderr))
		case !r.checks[i].passed:
			lost = append(lost, r.checks[i].line)
		}
	}
	return lost
}

func TestShortfallIsWhatOnlyTheReferencePasses(t *testing.T) {
	reference := parseReport("TAP version 13\nok 1 - a\nnot ok 2 - b\n  ok 9 - nested\nok 3 # SKIP c\nok 4 - d\n1..4\n", 0, "")
	for stdout, want := range map[string]int{
		"ok 1\nnot ok 2\nnot ok 3\nok 4\n":                       0,
		"not ok 1\nok 2\nok 3\nok 4\n":                           1,
		"ok 1 # SKIP\nok 2\nok 3\nnot ok 4 - d\n":                2,
		"ok 1\nok 2\nok 3\nok 4\n  \"error\": \"no hook ran\"\n": 1,
		"ok 1\n": 1,
	} {
		if got := parseReport(stdout, 0, "").shortfall(reference); len(got) != want {
			t.Errorf("%q falls short by %q, want %d entries", stdout, got, want)
		}
	}
	if got := parseReport("ok 1\nok 2\nok 3\nok 4\n", 1, "crash").shortfall(reference); len(got) != 1 {
		t.Errorf("a failed program falls short by %q", got)
	}
}
