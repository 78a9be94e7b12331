//go:build cgo && seccomp

package seccomp

import (
	"maps"
	"slices"
	"sync"

	"github.com/opencontainers/runtime-spec/specs-go"
	libseccomp "github.com/seccomp/libseccomp-golang"
	"golang.org/x/sys/unix"

	"github.com/agentrun/agentrun/policy"
)

// This file says what the filters must do, one call at a time. It shares the
// lists of names with the package, and none of its argument rules or algebra.

// nameOf returns "" for a number that libseccomp doesn't know.
func nameOf(a abi, number uint32) string {
	arch, _ := libraryArch(a.arch)
	name, _ := libseccomp.ScmpSyscall(number).GetNameByArch(arch)
	return name
}

var classified = sync.OnceValue(func() map[string]decision { return maps.Collect(defaults()) })

func isClassified(name string) bool {
	_, found := classified()[name]
	return found
}

func allowIf(allowed bool) action {
	if allowed {
		return allow
	}
	return notPermitted
}

func defaultVerdict(name string, args [6]uint64) action {
	isDevice := func(mode uint64) bool { return mode&0o170000 == 0o020000 || mode&0o170000 == 0o060000 }
	switch name {
	case "clone":
		return allowIf(args[0]&0x7e020000 == 0)
	case "mknod":
		return allowIf(!isDevice(args[1]))
	case "mknodat":
		return allowIf(!isDevice(args[2]))
	case "ioctl":
		return allowIf(uint32(args[1]) != 0x5412 && uint32(args[1]) != 0x541c)
	case "personality":
		return allowIf(args[0]&^0x20008 == 0 || args[0] == 0xffffffff)
	case "socketpair":
		return allowIf(args[0] == unix.AF_UNIX)
	case "socket":
		return socketVerdict(args[0], args[1]&0xf, args[2])
	}
	return classified()[name].fallback
}

func socketVerdict(family, kind, protocol uint64) action {
	inet := family == unix.AF_INET || family == unix.AF_INET6
	switch {
	case family == unix.AF_NETLINK && protocol == 9, inet && kind == unix.SOCK_STREAM && protocol == 262:
		return noSuchProtocol
	case family == unix.AF_NETLINK:
		return allowIf(protocol == 0)
	case inet && kind == unix.SOCK_STREAM:
		return allowIf(protocol == 0 || protocol == 6)
	case inet && kind == unix.SOCK_DGRAM:
		return allowIf(protocol == 0 || protocol == 17 || family == unix.AF_INET && protocol == 1 || family == unix.AF_INET6 && protocol == 58)
	}
	return allowIf(family == unix.AF_UNIX || inet && kind == unix.SOCK_RAW)
}

func policyVerdict(p policy.Process, name string, args [6]uint64) action {
	byDefault := defaultVerdict(name, args)
	switch {
	case slices.Contains(p.DenySyscalls, name), name == "chown32" && slices.Contains(p.DenySyscalls, "chown"):
		if byDefault == notImplemented {
			return byDefault
		}
		return notPermitted
	case slices.Contains(p.AllowSyscalls, name):
		return allow
	case name == "memfd_create" && p.AllowExec != nil:
		return notImplemented
	}
	return byDefault
}

// profileVerdict is for profiles that name the newest call, and whose rules for
// one call don't overlap with different actions.
func profileVerdict(profile *specs.LinuxSeccomp, name string, args [6]uint64, word uint64) action {
	fallback, _ := parseAction(profile.DefaultAction, profile.DefaultErrnoRet)
	result := fallback
	for _, rule := range profile.Syscalls {
		act, _ := parseAction(rule.Action, rule.ErrnoRet)
		if act == fallback || !slices.Contains(rule.Names, name) {
			continue
		}
		if len(rule.Args) == 0 {
			return act
		}
		passed, indexes := 0, map[uint]bool{}
		for _, arg := range rule.Args {
			indexes[arg.Index] = true
			if compare(arg.Op, args[arg.Index], arg.Value&word, arg.ValueTwo&word) {
				passed++
			}
		}
		if passed == len(rule.Args) || passed > 0 && len(indexes) < len(rule.Args) {
			result = act
		}
	}
	return result
}

func compare(op specs.LinuxSeccompOperator, argument, value, valueTwo uint64) bool {
	switch op {
	case specs.OpEqualTo:
		return argument == value
	case specs.OpNotEqual:
		return argument != value
	case specs.OpLessThan:
		return argument < value
	case specs.OpLessEqual:
		return argument <= value
	case specs.OpGreaterThan:
		return argument > value
	case specs.OpGreaterEqual:
		return argument >= value
	default:
		return argument&value == valueTwo&value
	}
}
