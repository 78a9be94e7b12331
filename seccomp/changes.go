package seccomp

import (
	"runtime"
	"slices"
	"strings"

	"github.com/agentrun/agentrun/policy"
)

const defaultRule = "default.seccomp"

// Changes lists what the rules deny and what the policy lifts, with the reasons.
func (r *Rules) Changes() []policy.Change {
	if !r.policy.Hardened() {
		return nil
	}
	var changes []policy.Change
	add := func(subject, action, rule, reason string) {
		if subject != "" {
			changes = append(changes, policy.Change{Subject: subject, Action: action, Rule: rule, Reason: reason})
		}
	}
	listed := func(name string) bool { return slices.Contains(r.allow, name) || slices.Contains(r.deny, name) }
	for _, g := range deniedGroups {
		add(strings.Join(slices.DeleteFunc(strings.Fields(g.names), listed), ", "), "denied", defaultRule, g.reason)
	}
	for _, rule := range argumentRules {
		if !listed(rule.name) {
			add(rule.name+" "+rule.denied, "denied", defaultRule, rule.reason)
		}
	}
	add("system calls newer than agentrun", "denied", defaultRule, "nobody has judged them yet; they get ENOSYS, so that programs fall back")
	if r.denyMemfd && !listed(memfdCreate) {
		add(memfdCreate, "denied", "process.allow_exec", memfdReason)
	}
	for _, name := range r.deny {
		add(name, "denied", "process.deny_syscalls", "the policy lists it")
	}
	for _, name := range r.allow {
		if !slices.Contains(r.deny, name) {
			add(name, "allowed", "process.allow_syscalls", "the policy lifts agentrun's denial; the caller's profile still applies")
		}
	}
	return append(changes, r.abiChange())
}

func (r *Rules) abiChange() policy.Change {
	change := policy.Change{Subject: "32-bit system calls", Action: "denied", Rule: "process.allow_32bit"}
	switch m, _ := machineFor(runtime.GOARCH); {
	case r.opens(m.compat):
		change.Action = "allowed"
		change.Reason = "under the same rules; i386's socketcall hides the family, so it makes sockets only if process.allow_syscalls lists it"
	case r.allow32Bit:
		change.Reason = "the policy allows them, but the caller's profile doesn't list their architecture"
	default:
		change.Rule = defaultRule
		change.Reason = "a second way into the kernel, with less-tested code"
	}
	return change
}
