package integration

import (
	"fmt"
	"strings"
	"testing"

	"github.com/agentrun/agentrun/tests/rig"
)

// protection is something that a plain container can do and a sandbox can't.
type protection struct {
	// script succeeds if it can do the thing. It runs twice in each container.
	script string
	// denial is in what the script prints when it is denied.
	denial string
	// setUp shapes the bundle. It may be nil.
	setUp func(t *testing.T, b *rig.Bundle)
	// rules, if any, turn off another protection that would answer first.
	rules string
}

// check tries the script under the default policy and under compat, as the first
// process and through exec.
func (p protection) check(t *testing.T) {
	t.Parallel()
	rt := rig.NewRuntime(t)
	for way, result := range p.try(t, rt.Compat()) {
		if result.Code != 0 {
			t.Errorf("the control failed as %s: %s", way, result.Stdout+result.Stderr)
		}
	}
	if p.rules != "" {
		rt = rt.WithPolicy(policyV1 + p.rules)
	}
	for way, result := range p.try(t, rt) {
		if said := result.Stdout + result.Stderr; result.Code == 0 || !strings.Contains(said, p.denial) {
			t.Errorf("as %s, want a failure with %q, but `%s` exited %d and said %q", way, p.denial, p.script, result.Code, said)
		}
	}
}

func (p protection) try(t *testing.T, rt *rig.Runtime) map[string]rig.Result {
	t.Helper()
	const marker = "\nexit status "
	b := rig.NewBundle(t, "sh", "-c", `sh -c "$1" 2>&1; printf '%s%d.' "$2" $?; exec sleep 3600`, "sh", p.script, marker)
	// The caller asks for no protection, so any that shows is agentrun's.
	b.Spec.Linux.MaskedPaths, b.Spec.Linux.ReadonlyPaths, b.Spec.Process.NoNewPrivileges = nil, nil, false
	if p.setUp != nil {
		p.setUp(t, b)
	}
	c := rt.Start(b)
	c.Await(marker)
	output, status, _ := strings.Cut(c.Stdout(), marker)
	first := rig.Result{Stdout: output}
	_, err := fmt.Sscanf(status, "%d.", &first.Code)
	rig.Must(t, err)

	// An engine's process file brings its own privileges.
	process := *b.Spec.Process
	process.Args = []string{"sh", "-c", p.script}
	return map[string]rig.Result{"the first process": first, "an exec": c.Do("exec", "--process", writeProcessFile(t, process))}
}

// wantRefusal checks that the default policy refused a request, in a way that
// says what to do and that no engine mistakes for a missing program.
func wantRefusal(t *testing.T, result rig.Result, phrases ...string) {
	t.Helper()
	result.Fails(append(phrases, `refuses`)...)
	said := strings.ReplaceAll(result.Stderr, `\"`, `"`)
	if !strings.Contains(said, `policy "default" refuses`) || strings.Count(said, "\n") != 1 {
		t.Errorf("want one line that names the policy from %s", result)
	}
	for _, phrase := range []string{"permission denied", "operation not permitted", "is a directory", "executable file not found", "no such file or directory"} {
		if strings.Contains(strings.ToLower(said), phrase) {
			t.Errorf("engines give %q an exit code of its own, and it is in %s", phrase, result)
		}
	}
}

// checkRefused wants a bundle refused by the default policy, and accepted by
// compat. It only creates the control, so nothing runs in it.
func checkRefused(t *testing.T, b *rig.Bundle, phrases ...string) {
	t.Helper()
	rt := rig.NewRuntime(t)
	wantRefusal(t, rt.Container(b).Launch("create").Wait().Exits(1), phrases...)
	rt.CheckNothingLeft()
	rt.Compat().Create(b).Do("delete", "--force").OK()
}
