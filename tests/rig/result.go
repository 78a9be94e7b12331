package rig

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
)

// Result is what a finished command did.
type Result struct {
	Stdout, Stderr string
	// Code is the exit status, or 128 plus the signal that ended the command.
	Code int

	t       testing.TB
	command string
}

func (r Result) String() string {
	return fmt.Sprintf("%s\nexit status %d\nstdout: %s\nstderr: %s", r.command, r.Code, r.Stdout, r.Stderr)
}

// OK ends the test unless the command succeeded. It returns the trimmed stdout.
func (r Result) OK() string {
	r.t.Helper()
	return strings.TrimSpace(r.Exits(0).Stdout)
}

// Prints ends the test unless the command succeeded with this trimmed stdout.
func (r Result) Prints(want string) {
	r.t.Helper()
	if r.OK() != want {
		r.t.Fatalf("want the output %q from %s", want, r)
	}
}

// JSON decodes the stdout of a command that must have succeeded.
func (r Result) JSON(into any) {
	r.t.Helper()
	if err := json.Unmarshal([]byte(r.OK()), into); err != nil {
		r.t.Fatalf("%v in the output of %s", err, r)
	}
}

// Exits ends the test unless the command exited with this code.
func (r Result) Exits(code int) Result {
	r.t.Helper()
	if r.Code != code {
		r.t.Fatalf("want exit status %d from %s", code, r)
	}
	return r
}

// Fails ends the test unless the command failed, with each phrase in its stdout or stderr.
func (r Result) Fails(phrases ...string) Result {
	r.t.Helper()
	if r.Code == 0 {
		r.t.Fatalf("want a failure from %s", r)
	}
	return r.Says(phrases...)
}

// Says ends the test unless each phrase is in the command's stdout or stderr.
func (r Result) Says(phrases ...string) Result {
	r.t.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(r.Stdout+r.Stderr, phrase) {
			r.t.Fatalf("want %q from %s", phrase, r)
		}
	}
	return r
}
