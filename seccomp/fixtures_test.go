package seccomp

import (
	"encoding/json"
	"os"
	"testing"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/agentrun/agentrun/policy"
)

// engineProfile returns the default profile that an engine sends on amd64.
func engineProfile(t testing.TB, engine string) *specs.LinuxSeccomp {
	t.Helper()
	data, err := os.ReadFile("testdata/" + engine + ".json")
	check(t, err)
	var profile specs.LinuxSeccomp
	check(t, json.Unmarshal(data, &profile))
	return &profile
}

func openPolicy(process policy.Process) *policy.Policy {
	return &policy.Policy{Name: "test", Process: process, Network: policy.Network{Mode: policy.NetworkOpen}}
}

func plan(t testing.TB, process policy.Process, caller *specs.LinuxSeccomp) *Rules {
	t.Helper()
	rules, err := Plan(openPolicy(process), caller)
	check(t, err)
	return rules
}

func check(t testing.TB, err error) {
	if err != nil {
		t.Helper()
		t.Fatal(err)
	}
}
