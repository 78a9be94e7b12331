package seccomp

import (
	"fmt"
	"math"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"
)

// abi is one numbering of the system calls.
type abi struct {
	arch specs.Arch
	// audit is how the kernel names the ABI to a filter.
	audit uint32
	// word has the bits that an argument has.
	word uint64
}

// machine is the ABIs through which a process can enter one kernel.
type machine struct {
	native abi
	// compat is the ABI that process.allow_32bit opens.
	compat abi
	// all lists every ABI. libcontainer's filter kills a process that uses one
	// which its profile leaves out, and a kill would beat our errno.
	all []specs.Arch
}

func machineFor(goarch string) (machine, error) {
	switch goarch {
	case "amd64":
		return machine{
			native: abi{specs.ArchX86_64, unix.AUDIT_ARCH_X86_64, math.MaxUint64},
			compat: abi{specs.ArchX86, unix.AUDIT_ARCH_I386, math.MaxUint32},
			all:    []specs.Arch{specs.ArchX86_64, specs.ArchX86, specs.ArchX32},
		}, nil
	case "arm64":
		return machine{
			native: abi{specs.ArchAARCH64, unix.AUDIT_ARCH_AARCH64, math.MaxUint64},
			compat: abi{specs.ArchARM, unix.AUDIT_ARCH_ARM, math.MaxUint32},
			all:    []specs.Arch{specs.ArchAARCH64, specs.ArchARM},
		}, nil
	}
	return machine{}, fmt.Errorf("the seccomp tables cover amd64 and arm64, not %s", goarch)
}

const (
	// firstX32 is where x32's calls begin, which share amd64's audit name.
	firstX32 = 0x40000000
	// firstARMPrivate is where ARM's few private calls, such as set_tls, begin.
	firstARMPrivate = 0xf0000
)

// multiplexer is an i386 call that stands for several others. Its first
// argument says which, and theirs lie in memory, where a filter can't read them.
type multiplexer struct {
	name  string
	calls []string
}

var multiplexers = [...]multiplexer{
	{"socketcall", []string{
		1: "socket", "bind", "connect", "listen", "accept", "getsockname", "getpeername", "socketpair", "send", "recv",
		"sendto", "recvfrom", "shutdown", "setsockopt", "getsockopt", "sendmsg", "recvmsg", "accept4", "recvmmsg", "sendmmsg",
	}},
	{"ipc", []string{
		1: "semop", "semget", "semctl", "semtimedop",
		11: "msgsnd", "msgrcv", "msgget", "msgctl",
		21: "shmat", "shmdt", "shmget", "shmctl",
	}},
}
