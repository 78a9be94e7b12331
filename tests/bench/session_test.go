package bench

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/agentrun/agentrun/tests/rig"
)

const (
	largeBase = 100_000
	// overlayBudget is what an overlay may add to start-up, in milliseconds.
	overlayBudget = 5
)

// baseOf makes a directory with so many files, a hundred to a folder.
func baseOf(b *testing.B, files int) string {
	base := rig.TempDir(b)
	for i := range files {
		folder := filepath.Join(base, fmt.Sprint(i/100))
		if i%100 == 0 {
			rig.Must(b, os.Mkdir(folder, 0o755))
		}
		rig.Must(b, os.WriteFile(filepath.Join(folder, fmt.Sprint(i%100)), []byte("old\n"), 0o644))
	}
	// Otherwise the first sync in a measurement would write them all.
	rig.Do(b, "sync", "--file-system", base).OK()
	return base
}

// sessionBench runs scripts in a base, under a policy that overlays it.
type sessionBench struct {
	peer
	b    *testing.B
	base string
}

func newSessionBench(b *testing.B, base, keep string) sessionBench {
	policy := "version: 1\nfilesystem: {overlay: [/workspace]}\nsession: {keep: " + keep + "}\n"
	return sessionBench{agentrun(b, rig.NewRuntime(b).WithPolicy(policy)), b, base}
}

func (s sessionBench) bundle(args ...string) *rig.Bundle {
	return dockerBundle(s.b, args...).Bind(s.base, "/workspace")
}

func (s sessionBench) agent(script string, flags ...string) func() *exec.Cmd {
	return s.launch("run", s.bundle("sh", "-ec", "cd /workspace; "+script), flags...)
}

func (s sessionBench) session(args ...string) float64 {
	return milliseconds(s.b, s.command(append([]string{"session"}, args...)...))
}

func BenchmarkSession(b *testing.B) {
	s := newSessionBench(b, baseOf(b, largeBase), "changes")
	plain := s
	plain.peer = agentrun(b, rig.NewRuntime(b))
	benchmarkOverlayStartUp(b, map[string]sessionBench{"bind mount": plain, "overlay": s, "overlay, keep: never": newSessionBench(b, s.base, "never")})
	benchmarkSnapshots(b, s, timed(b, "run /bin/true", plain.launch("run", dockerBundle(b, "/bin/true"))))
	benchmarkDiff(b, s)
}

func benchmarkOverlayStartUp(b *testing.B, sides map[string]sessionBench) {
	var starts, runs []contender
	for _, name := range []string{"bind mount", "overlay", "overlay, keep: never"} {
		s := sides[name]
		bundle := s.bundle().Save()
		starts = append(starts, contender{name: name, measure: func() float64 {
			id := newID()
			elapsed := milliseconds(b, s.command("run", "--detach", "--bundle", bundle, id))
			milliseconds(b, s.command("delete", "--force", id))
			return elapsed
		}})
		runs = append(runs, timed(b, name, s.launch("run", s.bundle("/bin/true"))))
	}
	start := row{title: fmt.Sprintf("start-up on 100,000 files (target: +%d ms)", overlayBudget), unit: "ms", rounds: 60}
	measured := start.interleave(starts...)
	start.target = 1 + overlayBudget/measured[0].median()
	start.record(b, measured...)
	row{title: "run /bin/true on 100,000 files, with teardown", unit: "ms", rounds: 60}.compare(b, runs...)
}

func benchmarkSnapshots(b *testing.B, s sessionBench, run contender) {
	milliseconds(b, s.agent("mkdir new; cd new; seq 20000 | xargs touch; head -c 200000000 /dev/zero >large", "--session", "s")())
	s.session("snapshot", "s", "large")
	work, count := s.agent("echo more >>0/0", "--session", "s", "--resume"), 0
	// Each command meets a session that has been run since the last.
	after := func(name string, args func(unique string) []string) contender {
		return contender{name: name, measure: func() float64 {
			milliseconds(b, work())
			count++
			return s.session(args(fmt.Sprint(name, count))...)
		}}
	}
	latest := "large"
	snapshot := after("snapshot", func(tag string) []string { latest = tag; return []string{"snapshot", "s", tag} })
	contenders := []contender{
		run,
		after("fork", func(name string) []string { return []string{"fork", "s", name} }),
		snapshot,
		after("rollback", func(string) []string { return []string{"rollback", "s", latest} }),
	}
	row{title: "stopped session of 20,000 files, 200 MB", unit: "ms", target: 1, rounds: 20}.compare(b, contenders...)
	for range 600 {
		snapshot.measure()
	}
	row{title: "the same, after 600 more snapshots", unit: "ms", target: 1, rounds: 20}.compare(b, contenders...)
}

func benchmarkDiff(b *testing.B, large sessionBench) {
	small := large
	small.base = baseOf(b, 1000)
	diff := func(name string, s sessionBench, files string) contender {
		id := newID()
		milliseconds(b, s.agent("for f in "+files+"; do echo new >>$f; done", "--session", id)())
		return timed(b, name, func() *exec.Cmd { return s.command("session", "diff", id) })
	}
	row{title: "session diff", unit: "ms", target: 1.2, rounds: 30}.compare(b,
		diff("10 of 1,000 files", small, "0/?"),
		diff("10 of 100,000 files", large, "0/?"),
		diff("1,000 of 100,000 files", large, "?/*"))
}
