package seccomp

import (
	"slices"

	"github.com/opencontainers/runtime-spec/specs-go"
)

// grouped joins neighbouring rules that differ only in their names.
func grouped(rules []specs.LinuxSyscall) []specs.LinuxSyscall {
	var joined []specs.LinuxSyscall
	for _, rule := range rules {
		if n := len(joined) - 1; n >= 0 && len(joined[n].Args)+len(rule.Args) == 0 &&
			joined[n].Action == rule.Action && joined[n].ErrnoRet == nil && rule.ErrnoRet == nil {
			joined[n].Names = append(joined[n].Names, rule.Names...)
		} else {
			joined = append(joined, rule)
		}
	}
	return joined
}

// without returns a copy of rules that says nothing about the named calls.
func without(rules []specs.LinuxSyscall, names []string) []specs.LinuxSyscall {
	var kept []specs.LinuxSyscall
	for _, rule := range rules {
		rule.Names = slices.DeleteFunc(slices.Clone(rule.Names), func(name string) bool { return slices.Contains(names, name) })
		if len(rule.Names) > 0 {
			kept = append(kept, rule)
		}
	}
	return kept
}

// silenceMultiplexers returns rules to begin a profile with, when the guard
// decides the multiplexers. Without them libseccomp derives rules of its own,
// which compare the wrong arguments and can collide.
func silenceMultiplexers(fallback action) []specs.LinuxSyscall {
	// A rule that repeats the default would be skipped.
	a := allow
	if fallback == allow {
		a = notImplemented
	}
	var rules []specs.LinuxSyscall
	for _, mux := range multiplexers {
		rules = append(rules, a.rule(mux.name, nil))
	}
	return rules
}
