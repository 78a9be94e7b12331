package seccomp

import (
	"fmt"
	"runtime"
	"slices"

	"github.com/opencontainers/runtime-spec/specs-go"
)

// Options say how to compile.
type Options struct {
	// CacheDir is a folder of its own for compiled filters, made if need be.
	// If it is empty, untrustworthy or unusable, each call compiles afresh.
	CacheDir string
	// Plain leaves init's native calls unfiltered until the late filter, as
	// createContainer hooks need, at the price of compiling at every start.
	Plain bool
}

// Filters are the two filters that together enforce [Rules].
type Filters struct {
	// Early is for [Load], in the container's init and in every exec's.
	// It is nil only if the policy turns hardening off.
	Early []byte
	// Late takes the place of the caller's profile in the spec.
	Late *specs.LinuxSeccomp
}

// Compile returns the filters for this machine.
func (r *Rules) Compile(options Options) (*Filters, error) {
	if !r.policy.Hardened() {
		return &Filters{Late: r.caller}, nil
	}
	library, err := libraryVersion()
	if err != nil {
		return nil, err
	}
	m, err := machineFor(runtime.GOARCH)
	if err != nil {
		return nil, err
	}
	plain := options.Plain || r.callerNeedsPlain()
	filters, err := cache(options.CacheDir).fetch(r.fingerprint(library, plain), func() (*Filters, error) {
		return r.compile(m, plain)
	})
	if err != nil {
		return nil, err
	}
	// These differ between containers, and shape no filter.
	if r.caller != nil {
		filters.Late.Flags = r.caller.Flags
		filters.Late.ListenerPath = r.caller.ListenerPath
		filters.Late.ListenerMetadata = r.caller.ListenerMetadata
	}
	return filters, nil
}

// callerNeedsPlain reports whether the caller's profile has to be libcontainer's
// filter: only that one gets a listener or the log flag. And a default that
// kills, traps or logs mustn't meet a set-up call that we failed to foresee.
func (r *Rules) callerNeedsPlain() bool {
	if r.caller == nil {
		return false
	}
	return r.caller.DefaultAction != specs.ActErrno && r.caller.DefaultAction != specs.ActAllow ||
		slices.Contains(r.caller.Flags, specs.LinuxSeccompFlagLog) ||
		slices.ContainsFunc(r.caller.Syscalls, func(rule specs.LinuxSyscall) bool { return rule.Action == specs.ActNotify })
}

func (r *Rules) compile(m machine, plain bool) (*Filters, error) {
	for _, name := range r.allow {
		if _, known := m.native.number(name); !known {
			return nil, fmt.Errorf("policy %q: process.allow_syscalls: %s is newer than the libseccomp that agentrun was built with", r.policy.Name, name)
		}
	}
	native, err := r.merge(m.native, m.native)
	if err != nil {
		return nil, err
	}
	late := &specs.LinuxSeccomp{DefaultAction: specs.ActAllow, Architectures: m.all}
	sections := []section{openSection(m.native)}
	widened, takeBack, fast := native.widening()
	if fast = fast && !plain; fast {
		late.Syscalls = takeBack
		if sections[0], err = r.section(native, widened); err != nil {
			return nil, err
		}
	} else {
		late.DefaultAction, late.Syscalls = specs.ActErrno, native.profile(nil)
	}
	// Set-up makes no 32-bit call, so on either path the early filter holds all
	// of that ABI's rules. The late one can't: its rules are the same for every ABI.
	if r.opens(m.compat) {
		compat, err := r.merge(m.compat, m.native)
		if err != nil {
			return nil, err
		}
		s, err := r.section(compat, nil)
		if err != nil {
			return nil, err
		}
		sections = append(sections, s)
	}
	late.Syscalls = grouped(late.Syscalls)
	early, err := link(sections)
	return &Filters{Early: early, Late: late}, err
}

// opens reports whether both the policy and the caller allow a 32-bit ABI.
func (r *Rules) opens(compat abi) bool {
	return r.policy.Process.Allow32Bit && (r.caller == nil || slices.Contains(r.caller.Architectures, compat.arch))
}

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
