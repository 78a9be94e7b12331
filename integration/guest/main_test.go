//go:build guest

// Package guest_test holds the suites that need AppArmor, systemd, cgroup v2 or
// CRIU. They change the machine that they run on: see `make test-guest`.
package guest_test

import (
	"fmt"
	"os"
	"testing"

	"github.com/agentrun/agentrun/tests/rig"
)

func TestMain(m *testing.M) {
	if os.Getenv("AGENTRUN_GUEST") == "" {
		fmt.Fprintln(os.Stderr, "these tests run only in the guest: use `make test-guest`")
		os.Exit(1)
	}
	rig.Main(m)
}
