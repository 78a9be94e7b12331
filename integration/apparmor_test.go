package integration

import (
	"testing"

	"github.com/agentrun/agentrun/apparmor"
	"github.com/agentrun/agentrun/tests/rig"
)

// The guest's suite has the host with AppArmor.
//
// Covers: process.apparmor
func TestAHostWithoutAppArmorRunsOnUnlessItIsRequired(t *testing.T) {
	t.Parallel()
	_, gap := apparmor.Detect()
	if gap == nil {
		t.Skip("this host has AppArmor")
	}
	rt := rig.NewRuntime(t)
	c := rt.Start(rig.NewBundle(t))
	rt.Do("policy", "explain", c.ID).Says(gap.Cause)
	rt.WithPolicy("version: 1\nprocess: {apparmor: required}\n").Run(rig.NewBundle(t, "true")).
		Fails("refuses to run without AppArmor", gap.Cause, gap.Remedy)
}
