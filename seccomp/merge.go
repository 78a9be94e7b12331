package seccomp

import (
	"fmt"
	"slices"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/agentrun/agentrun/seccomp/internal/region"
)

// maxLateConditions bounds the argument rules that libseccomp compiles at each
// start. Beyond it, the fast route would not be fast.
const maxLateConditions = 16

// call is one system call, with the policy's and the caller's rules merged.
type call struct {
	name string
	// number is negative if the ABI lacks the call, or multiplexes it.
	number    int
	byDefault decision
	ours      decision
	theirs    decision
	verdict   verdict
}

// merged is every call that both the tables and libseccomp know, on one ABI.
type merged struct {
	abi   abi
	calls []call
}

func (r *Rules) merge(a, native abi) (merged, error) {
	m := merged{abi: a}
	caller := viewCaller(r.caller, a)
	for name, byDefault := range defaults() {
		number, known := a.number(name)
		if !known {
			continue
		}
		twin := name
		if nativeNumber, _ := native.number(name); nativeNumber < 0 {
			twin = twinOf(name)
		}
		c := call{name: name, number: number, byDefault: byDefault, ours: r.decide(name, twin, byDefault), theirs: caller.decide(name)}
		var err error
		if c.verdict, err = intersect(c.ours, c.theirs, region.Within(a.word)); err != nil {
			return merged{}, fmt.Errorf("%s: %w", name, err)
		}
		m.calls = append(m.calls, c)
	}
	return m, nil
}

func (c call) allowed() bool { return len(c.verdict) == 1 && c.verdict[0].action == allow }

// rules returns the call's rules in a profile whose default is EPERM.
func (c call) rules(a abi) []specs.LinuxSyscall {
	if len(c.verdict) == 1 {
		// Named even if that repeats the default: libcontainer answers ENOSYS
		// above the highest number that a profile names.
		return []specs.LinuxSyscall{c.verdict[0].action.rule(c.name, nil)}
	}
	return c.verdict.rules(c.name, notPermitted, a.word)
}

// hindersSetup reports whether init could fail under the call's verdict.
func (c call) hindersSetup() bool {
	if !hasWord(setupCallsWithinDefaults, c.name) {
		return !c.allowed() && hasWord(setupCalls, c.name)
	}
	expected, err := c.byDefault.over(region.Cube{})
	if err != nil {
		return true
	}
	for _, got := range c.verdict {
		for _, want := range expected {
			if got.action == allow || got.action == want.action {
				continue
			}
			if _, overlap := got.cube.Intersect(want.cube); overlap {
				return true
			}
		}
	}
	return false
}

// profile returns the merged rules, with the calls in widened simply allowed.
func (m merged) profile(widened []string) []specs.LinuxSyscall {
	rules := silenceMultiplexers(notPermitted)
	for _, c := range m.calls {
		switch {
		case slices.ContainsFunc(multiplexers[:], func(mux multiplexer) bool { return mux.name == c.name }):
		case slices.Contains(widened, c.name):
			rules = append(rules, allow.rule(c.name, nil))
		default:
			rules = append(rules, c.rules(m.abi)...)
		}
	}
	return rules
}

// widening returns the calls that set-up needs and the merged rules restrict,
// and the rules that restrict them again in a profile that allows by default.
// It fails if those rules would be many.
func (m merged) widening() (names []string, takeBack []specs.LinuxSyscall, err error) {
	conditions := 0
	for _, c := range m.calls {
		if c.number < 0 || !c.hindersSetup() {
			continue
		}
		rules := c.verdict.rules(c.name, allow, m.abi.word)
		if len(c.verdict) > 1 {
			conditions += len(rules)
		}
		if conditions > maxLateConditions {
			return nil, nil, errTooIntricate
		}
		names, takeBack = append(names, c.name), append(takeBack, rules...)
	}
	return names, takeBack, nil
}

func hasWord(words, word string) bool {
	for candidate := range strings.FieldsSeq(words) {
		if candidate == word {
			return true
		}
	}
	return false
}
