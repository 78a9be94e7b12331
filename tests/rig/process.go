package rig

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

// Process is a started command. Its output goes to files, since a detached
// container would hold a pipe open after the command has ended.
type Process struct {
	Cmd *exec.Cmd

	t              testing.TB
	stdout, stderr string
	done           chan struct{}
}

// Do runs a program in the world, to its end.
func Do(t testing.TB, program string, args ...string) Result {
	t.Helper()
	return Spawn(t, exec.Command(program, args...)).Wait()
}

// Spawn starts a command, and kills it when the test ends. It records whichever
// of stdout and stderr the command hasn't set.
func Spawn(t testing.TB, cmd *exec.Cmd) *Process {
	t.Helper()
	dir := TempDir(t)
	p := &Process{Cmd: cmd, t: t, stdout: filepath.Join(dir, "stdout"), stderr: filepath.Join(dir, "stderr"), done: make(chan struct{})}
	for path, stream := range map[string]*io.Writer{p.stdout: &cmd.Stdout, p.stderr: &cmd.Stderr} {
		file, err := os.OpenFile(path, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o666)
		Must(t, err)
		defer file.Close()
		if *stream == nil {
			*stream = file
		}
	}
	cmd.WaitDelay = patience / 6
	Must(t, cmd.Start())
	go func() {
		_ = cmd.Wait() // Wait reports the exit status.
		close(p.done)
	}()
	t.Cleanup(func() {
		_ = cmd.Process.Kill() // It has usually ended.
		<-p.done
	})
	return p
}

// Stdout is what the command, and any container that it left, has printed so far.
func (p *Process) Stdout() string { return ReadFile(p.t, p.stdout) }

// Stderr is the same for errors.
func (p *Process) Stderr() string { return ReadFile(p.t, p.stderr) }

// Await waits until a phrase has appeared on stdout or stderr.
func (p *Process) Await(phrase string) {
	p.t.Helper()
	if !poll(func() bool { return strings.Contains(p.Stdout()+p.Stderr(), phrase) }) {
		p.t.Fatalf("gave up waiting for %q from %s\nstdout: %s\nstderr: %s", phrase, p.Cmd, p.Stdout(), p.Stderr())
	}
}

// Wait waits for the command to end.
func (p *Process) Wait() Result {
	p.t.Helper()
	select {
	case <-p.done:
	case <-time.After(patience):
		p.t.Fatalf("gave up waiting for %s\nstdout: %s\nstderr: %s", p.Cmd, p.Stdout(), p.Stderr())
	}
	code := exitCode(p.Cmd.ProcessState.Sys().(syscall.WaitStatus))
	return Result{Stdout: p.Stdout(), Stderr: p.Stderr(), Code: code, t: p.t, command: p.Cmd.String()}
}

func exitCode(status syscall.WaitStatus) int {
	if status.Signaled() {
		return 128 + int(status.Signal())
	}
	return status.ExitStatus()
}

// output runs a command on behalf of no test in particular.
func output(cmd *exec.Cmd) (string, error) {
	var stderr strings.Builder
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w\n%s", cmd, err, &stderr)
	}
	return strings.TrimSpace(string(stdout)), nil
}
