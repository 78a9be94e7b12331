// Package conformance runs the OCI runtime validation suite against runc and
// agentrun. The suite is older than both, and runc fails parts of it on any
// machine, so the measure is runc's own result in the same run.
package conformance

import (
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/agentrun/agentrun/tests/rig"
)

func TestCompatPassesWhatRuncPasses(t *testing.T) {
	programs := suitePrograms(t)
	runc, compat := withUpdatedSpecs(t, rig.Runc(t)), withUpdatedSpecs(t, pinned(t, "compat"))
	var checks, runcPasses, compatPasses atomic.Int64
	t.Cleanup(func() {
		t.Logf("of %d checks, runc passes %d and agentrun under compat %d", checks.Load(), runcPasses.Load(), compatPasses.Load())
	})
	for _, program := range programs {
		t.Run(program, func(t *testing.T) {
			t.Parallel()
			reference, got := runOnBoth(t, program, runc, compat)
			checks.Add(int64(len(reference.checks)))
			runcPasses.Add(int64(reference.passes()))
			compatPasses.Add(int64(got.passes()))
			if lost := got.shortfall(reference); len(lost) > 0 {
				t.Errorf("agentrun falls short of runc:\n%s", strings.Join(lost, "\n"))
			}
		})
	}
}

// This is also the control: it fails if runc can't run the suite's containers,
// or if the comparison can't see a difference.
func TestDefaultPolicyChangesOnlyWhatTheDocsList(t *testing.T) {
	suitePrograms(t)
	reference, got := runOnBoth(t, "default", withUpdatedSpecs(t, rig.Runc(t)), withUpdatedSpecs(t, pinned(t, "default")))
	lost := got.shortfall(reference)
	if len(lost) == 0 {
		t.Fatalf("no difference shows. runc passes %d checks, and says: %s", reference.passes(), reference.stderr)
	}
	listed := regexp.MustCompile(`capability CAP_(AUDIT_WRITE|DAC_OVERRIDE|MKNOD|NET_RAW|SETFCAP|SETPCAP|SYS_CHROOT) set$|has expected noNewPrivileges$`)
	for _, check := range lost {
		if !listed.MatchString(check) {
			t.Errorf("docs/bundles.md doesn't explain this: %s", check)
		}
	}
}
