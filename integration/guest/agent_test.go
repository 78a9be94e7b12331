//go:build guest

package guest_test

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/agentrun/agentrun/tests/rig"
)

// agentScript is a container's init that evaluates what a test sends it. What
// exec starts is confined afresh, so only this can show how the restored
// processes are. It lets go of its stdio, as CRIU can't dump a file of the host's.
const agentScript = `exec </dev/null >/dev/null 2>&1
while :; do
	read -r job </control/jobs || continue
	eval "$job" >/control/output 2>&1
	echo $? >/control/status
done`

// agent talks to an agentScript through its /control folder.
type agent struct {
	t       *testing.T
	control string
}

func newAgent(t *testing.T) agent {
	t.Helper()
	a := agent{t, rig.TempDir(t)}
	rig.Must(t, syscall.Mkfifo(filepath.Join(a.control, "jobs"), 0o666))
	return a
}

func (a agent) bundle() *rig.Bundle {
	return rig.ShellBundle(a.t, agentScript).Bind(a.control, "/control")
}

// do has the agent evaluate a line, and returns its output and whether it succeeded.
func (a agent) do(line string) (string, bool) {
	a.t.Helper()
	statusFile := rig.WriteFile(a.t, filepath.Join(a.control, "status"), "")
	rig.Eventually(a.t, "the agent to take a job", func() bool {
		jobs, err := os.OpenFile(filepath.Join(a.control, "jobs"), os.O_WRONLY|syscall.O_NONBLOCK, 0)
		if err != nil {
			return false
		}
		defer jobs.Close()
		_, err = jobs.WriteString(line + "\n")
		return err == nil
	})
	var status string
	rig.Eventually(a.t, "the agent to finish "+line, func() bool {
		status = rig.ReadFile(a.t, statusFile)
		return status != ""
	})
	return strings.TrimSpace(rig.ReadFile(a.t, filepath.Join(a.control, "output"))), status == "0\n"
}

func (a agent) ok(line string) string {
	a.t.Helper()
	output, succeeded := a.do(line)
	if !succeeded {
		a.t.Fatalf("%s failed: %s", line, output)
	}
	return output
}

func (a agent) prints(line, want string) {
	a.t.Helper()
	if got := a.ok(line); got != want {
		a.t.Errorf("%s printed %q, want %q", line, got, want)
	}
}

func (a agent) fails(line, phrase string) {
	a.t.Helper()
	if output, succeeded := a.do(line); succeeded || !strings.Contains(output, phrase) {
		a.t.Errorf("%s: succeeded = %v with %q, want a failure with %q", line, succeeded, output, phrase)
	}
}
