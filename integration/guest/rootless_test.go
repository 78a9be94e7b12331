//go:build guest

package guest_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/agentrun/agentrun/tests/rig"
)

func TestRootlessCeilingsNeedACgroupFromSystemd(t *testing.T) {
	t.Parallel()
	policy := strings.TrimPrefix(ceilings, "version: 1\n")
	b := rig.NewUserBundle(t, "exec sleep 3600")
	b.Run(policy).Fails("refuses to run without a cgroup")
	b.Agentrun("doctor").Says("v2 lacks pids, memory, cpu for this user")

	rig.Do(t, "systemctl", "start", fmt.Sprintf("user@%d.service", rig.UserID)).OK()
	b.Agentrun("doctor").Says("v2: process, memory and CPU ceilings")
	b.Spec.Linux.CgroupsPath = "user.slice:agentrun:" + b.ID
	b.Agentrun("--systemd-cgroup", "--policy", rig.InstallUserPolicy(t, ceilings), "run", "--detach", "--bundle", b.Save(), b.ID).OK()
	var state specs.State
	b.Agentrun("state", b.ID).JSON(&state)
	membership := rig.ReadFile(t, fmt.Sprintf("/proc/%d/cgroup", state.Pid))
	checkCeilings(t, "/sys/fs/cgroup"+strings.TrimPrefix(strings.TrimSpace(membership), "0::"))
}
