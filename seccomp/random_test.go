//go:build cgo && seccomp

package seccomp

import (
	"math/rand/v2"
	"slices"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"
)

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

// randomProfile returns an allowlist or a denylist, with argument rules on calls
// that the policy filters, denies, allows, and needs for set-up.
func randomProfile(random *rand.Rand, m machine, with32Bit bool) *specs.LinuxSeccomp {
	profile := &specs.LinuxSeccomp{
		DefaultAction:   pick(random, specs.ActErrno, specs.ActErrno, specs.ActErrno, specs.ActAllow, specs.ActAllow, specs.ActKillProcess, specs.ActLog),
		DefaultErrnoRet: pick(random, nil, nil, new(uint(unix.ENOSYS))),
	}
	if with32Bit {
		fallback, _ := parseAction(profile.DefaultAction, nil)
		profile.Architectures, profile.Syscalls = m.all, silenceMultiplexers(fallback)
	}
	anyAction := func(rule specs.LinuxSyscall) specs.LinuxSyscall {
		rule.Action = pick(random, specs.ActAllow, specs.ActAllow, specs.ActErrno, specs.ActErrno, specs.ActLog, specs.ActTrace, specs.ActTrap, specs.ActKill)
		rule.ErrnoRet = pick(random, nil, new(uint(unix.EACCES)))
		return rule
	}
	candidates := []string{"socket", "socketpair", "clone", "ioctl", "mknodat", "personality", "ptrace", "mount", "prctl", "flock", "fsync", "setpgid"}
	filtered := []string{pick(random, candidates...), pick(random, candidates...)}[:1+random.IntN(2)]
	for name := range defaults() {
		rule := specs.LinuxSyscall{Names: []string{name}, Action: specs.ActAllow}
		switch {
		case name == "socketcall" || name == "ipc":
		case slices.Contains(filtered, name):
			rule = anyAction(rule)
			for range 1 + random.IntN(2) {
				rule.Args = randomConditions(random)
				profile.Syscalls = append(profile.Syscalls, rule)
			}
		case random.IntN(30) == 0:
			profile.Syscalls = append(profile.Syscalls, anyAction(rule), anyAction(rule))
		case random.IntN(30) > 0:
			profile.Syscalls = append(profile.Syscalls, rule)
		}
	}
	// Naming every call keeps runc's ENOSYS for newer ones out of the model.
	all := specs.LinuxSyscall{Names: []string{"no_such_call"}, Action: profile.DefaultAction, ErrnoRet: profile.DefaultErrnoRet}
	for name := range defaults() {
		all.Names = append(all.Names, name)
	}
	profile.Syscalls = append(profile.Syscalls, all)
	return profile
}

func randomConditions(random *rand.Rand) []specs.LinuxSeccompArg {
	conditions := make([]specs.LinuxSeccompArg, 1+random.IntN(2))
	for i := range conditions {
		conditions[i] = specs.LinuxSeccompArg{
			Index: pick[uint](random, 0, 1, 2),
			Op: pick(random, specs.OpEqualTo, specs.OpEqualTo, specs.OpMaskedEqual, specs.OpMaskedEqual,
				specs.OpNotEqual, specs.OpLessThan, specs.OpLessEqual, specs.OpGreaterThan, specs.OpGreaterEqual),
			Value:    pick[uint64](random, 1, 2, 6, 10, 16, 0xf, unix.TIOCSTI, unix.S_IFCHR, unix.CLONE_NEWUSER, 0xffffffff, 1<<32|2),
			ValueTwo: pick[uint64](random, 0, 1, 2, unix.S_IFCHR),
		}
	}
	return conditions
}
