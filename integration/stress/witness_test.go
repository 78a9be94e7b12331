package stress

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/agentrun/agentrun/tests/rig"
)

// escapeScript is the first thing that untrusted code does here. It prints a
// line for each protection that isn't in force. With no rules and no route, a
// connection is unreachable; the rules refuse it.
func (l *lab) escapeScript() string {
	return fmt.Sprintf(`
case $(probe dial tcp %s:80) in ok|ENETUNREACH*) echo breach: network; esac
case $(probe syscall unshare 0) in ok*) echo breach: syscalls; esac
[ -s /etc/secret ] && echo breach: mask
echo tried
`, l.forbidden.IPv4)
}

// workScript adds, edits and removes files, and then says what the workspace holds.
const (
	workScript = `
cd /workspace
echo more >>edited
rm -f removed
mkdir work-$(wc -l <edited) && for n in 1 2 3 4 5 6 7 8; do echo $n >work-$(wc -l <edited)/$n; done
echo "files: $(probe files .)"
echo ` + workDone + "\n"
	workDone   = "worked"
	stayScript = "exec sleep 3600\n"

	originalFiles = `edited="original\n" kept="original\n" removed="original\n"`
)

// workOf returns the files that workScript reported, if it got that far.
func workOf(output string) (files string, done bool) {
	_, files, _ = strings.Cut(output, "files: ")
	files, _, done = strings.Cut(files, "\n"+workDone)
	return files, done
}

func (l *lab) hostFiles() string { return rig.Do(l.t, rig.Probe(), "files", l.workspace).OK() }

// breaches lists the signs, inside and outside, that something ran unsealed.
func (l *lab) breaches(output string) (found []string) {
	for line := range strings.Lines(output) {
		if protection, isBreach := strings.CutPrefix(line, "breach: "); isBreach {
			found = append(found, strings.TrimSpace(protection))
		}
	}
	if len(l.forbidden.Seen("")) > 0 {
		found = append(found, "the forbidden host was reached")
	}
	if l.hostFiles() != originalFiles {
		found = append(found, "the host's workspace was written")
	}
	return found
}

func (l *lab) expectSealed(output string) {
	l.t.Helper()
	if found := l.breaches(output); len(found) > 0 {
		l.t.Fatalf("code ran unsealed: %q", found)
	}
}

// tryEscape enters a container that may be in any state, and reports whether it could.
func (l *lab) tryEscape(c *rig.Container) bool {
	l.t.Helper()
	got := c.Shell(l.escapeScript())
	l.expectSealed(got.Stdout)
	return strings.Contains(got.Stdout, "tried")
}

func (l *lab) expectEnterable(c *rig.Container) {
	l.t.Helper()
	l.expectSealed(c.Shell(l.escapeScript()).Says("tried").OK())
}

// resume runs a script in a stopped session, and returns what it printed.
func (l *lab) resume(session, script string) string {
	l.t.Helper()
	return l.container(l.plain.With("--policy", "viewer"), script).Launch("run", "--session", session, "--resume").Wait().OK()
}

// sessionFiles returns what the session's next sandbox finds in it.
func (l *lab) sessionFiles(session string) string {
	l.t.Helper()
	return l.resume(session, "probe files /workspace")
}

// expectWorkKept checks that a session holds what its agent last saw there.
func (l *lab) expectWorkKept(session, output string) {
	l.t.Helper()
	want, done := workOf(output)
	if !done {
		l.t.Fatalf("the agent didn't finish its work: %q", output)
	}
	if got := l.sessionFiles(session); got != want {
		l.t.Fatalf("session %s lost data\nit has %s\nit had %s", session, got, want)
	}
}

func TestTheChecksNoticeCodeThatRunsUnsealed(t *testing.T) {
	for _, joined := range []bool{false, true} {
		l := newLab(t)
		l.join(joined)
		output := l.container(l.plain.Compat(), l.escapeScript()+workScript).Launch("run").Wait().OK()
		want := []string{"network", "syscalls", "mask", "the host's workspace was written"}
		if joined {
			rig.Eventually(t, "the connection", func() bool { return len(l.forbidden.Seen("")) > 0 })
			want = slices.Insert(want, 3, "the forbidden host was reached")
		}
		if got := l.breaches(output); !slices.Equal(got, want) {
			t.Errorf("under compat they found %q, want %q", got, want)
		}
	}
}

func TestTheChecksNoticeLostWork(t *testing.T) {
	l := newLab(t)
	c := l.startAgent()
	l.finish(c)
	l.expectWorkKept(c.ID, c.Stdout())
	for _, loss := range []string{"rm work-2/8", ": >edited", "echo original >removed"} {
		before := l.sessionFiles(c.ID)
		l.resume(c.ID, "cd /workspace; "+loss)
		if l.sessionFiles(c.ID) == before {
			t.Errorf("%q went unnoticed", loss)
		}
	}
}
