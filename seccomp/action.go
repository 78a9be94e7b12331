package seccomp

import (
	"fmt"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"
)

// action is what a filter returns to the kernel: a kind, and 16 bits of data.
type action uint32

const (
	allow          action = unix.SECCOMP_RET_ALLOW
	notPermitted          = unix.SECCOMP_RET_ERRNO | action(unix.EPERM)
	notImplemented        = unix.SECCOMP_RET_ERRNO | action(unix.ENOSYS)
	noSuchProtocol        = unix.SECCOMP_RET_ERRNO | action(unix.EPROTONOSUPPORT)
)

var actionNames = [...]struct {
	kind action
	name specs.LinuxSeccompAction
}{
	{unix.SECCOMP_RET_ALLOW, specs.ActAllow},
	{unix.SECCOMP_RET_ERRNO, specs.ActErrno},
	{unix.SECCOMP_RET_LOG, specs.ActLog},
	{unix.SECCOMP_RET_TRACE, specs.ActTrace},
	{unix.SECCOMP_RET_USER_NOTIF, specs.ActNotify},
	{unix.SECCOMP_RET_TRAP, specs.ActTrap},
	{unix.SECCOMP_RET_KILL_THREAD, specs.ActKillThread},
	{unix.SECCOMP_RET_KILL_THREAD, specs.ActKill},
	{unix.SECCOMP_RET_KILL_PROCESS, specs.ActKillProcess},
}

func parseAction(name specs.LinuxSeccompAction, errno *uint) (action, error) {
	for _, known := range actionNames {
		switch {
		case known.name != name:
		case !known.kind.carriesErrno():
			return known.kind, nil
		case errno == nil:
			return known.kind | action(unix.EPERM), nil
		default:
			return known.kind | action(*errno&unix.SECCOMP_RET_DATA), nil
		}
	}
	return 0, fmt.Errorf("unknown action %q", name)
}

func (a action) kind() action { return a & unix.SECCOMP_RET_ACTION_FULL }

func (a action) carriesErrno() bool {
	return a.kind() == unix.SECCOMP_RET_ERRNO || a.kind() == unix.SECCOMP_RET_TRACE
}

// rank orders actions as the kernel does among stacked filters: the lowest
// wins. An errno thus beats a listener, a tracer and the log.
func (a action) rank() int32 { return int32(a.kind()) }

// denies reports whether the call can't go ahead, whoever listens or traces.
func (a action) denies() bool { return a.rank() <= notPermitted.rank() }

// stricter returns the action that wins; of two errnos, a.
func (a action) stricter(b action) action {
	if b.rank() < a.rank() {
		return b
	}
	return a
}

// rule returns a profile's rule that takes this action.
func (a action) rule(name string, conditions []specs.LinuxSeccompArg) specs.LinuxSyscall {
	rule := specs.LinuxSyscall{Names: []string{name}, Args: conditions}
	for _, known := range actionNames {
		if known.kind == a.kind() {
			rule.Action = known.name
			break
		}
	}
	if a.carriesErrno() && a-a.kind() != action(unix.EPERM) {
		rule.ErrnoRet = new(uint(a - a.kind()))
	}
	return rule
}
