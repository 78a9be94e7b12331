package main

import (
	"fmt"
	"runtime"
	"strconv"
	"unsafe"

	"golang.org/x/sys/unix"
)

func init() {
	register("syscall", "NAME|NUMBER [INTEGER|buffer|STRING]...", 1, rawSyscall)
}

// syscallNumbers has the calls that tests name. Any other goes by its number.
var syscallNumbers = map[string]uintptr{
	"add_key": unix.SYS_ADD_KEY, "bpf": unix.SYS_BPF, "chroot": unix.SYS_CHROOT, "clone": unix.SYS_CLONE,
	"clone3": unix.SYS_CLONE3, "delete_module": unix.SYS_DELETE_MODULE, "finit_module": unix.SYS_FINIT_MODULE,
	"fsconfig": unix.SYS_FSCONFIG, "fsmount": unix.SYS_FSMOUNT, "fsopen": unix.SYS_FSOPEN, "fspick": unix.SYS_FSPICK,
	"geteuid": unix.SYS_GETEUID, "getpid": unix.SYS_GETPID, "init_module": unix.SYS_INIT_MODULE, "io_uring_enter": unix.SYS_IO_URING_ENTER,
	"io_uring_register": unix.SYS_IO_URING_REGISTER, "io_uring_setup": unix.SYS_IO_URING_SETUP, "ioctl": unix.SYS_IOCTL,
	"keyctl": unix.SYS_KEYCTL, "memfd_create": unix.SYS_MEMFD_CREATE, "mkdirat": unix.SYS_MKDIRAT,
	"mknodat": unix.SYS_MKNODAT, "mount": unix.SYS_MOUNT, "mount_setattr": unix.SYS_MOUNT_SETATTR,
	"move_mount": unix.SYS_MOVE_MOUNT, "open_by_handle_at": unix.SYS_OPEN_BY_HANDLE_AT, "open_tree": unix.SYS_OPEN_TREE,
	"openat": unix.SYS_OPENAT, "perf_event_open": unix.SYS_PERF_EVENT_OPEN, "personality": unix.SYS_PERSONALITY,
	"pidfd_getfd": unix.SYS_PIDFD_GETFD, "pivot_root": unix.SYS_PIVOT_ROOT, "prctl": unix.SYS_PRCTL,
	"process_vm_readv": unix.SYS_PROCESS_VM_READV, "process_vm_writev": unix.SYS_PROCESS_VM_WRITEV,
	"ptrace": unix.SYS_PTRACE, "request_key": unix.SYS_REQUEST_KEY, "sethostname": unix.SYS_SETHOSTNAME,
	"setns": unix.SYS_SETNS, "socket": unix.SYS_SOCKET, "socketpair": unix.SYS_SOCKETPAIR, "umount2": unix.SYS_UMOUNT2,
	"uname": unix.SYS_UNAME, "unshare": unix.SYS_UNSHARE, "userfaultfd": unix.SYS_USERFAULTFD,
}

// rawSyscall makes one call and prints "ok" and its result. An argument is an
// integer in any base, "buffer" for a pointer to a zeroed page, or else a string.
func rawSyscall(args []string) error {
	number, named := syscallNumbers[args[0]]
	if !named {
		parsed, err := strconv.ParseUint(args[0], 0, 32)
		if err != nil {
			return fmt.Errorf("unknown system call %q", args[0])
		}
		number = uintptr(parsed)
	}
	var words [6]uintptr
	if len(args[1:]) > len(words) {
		return fmt.Errorf("a system call takes at most %d arguments", len(words))
	}
	var pinner runtime.Pinner
	defer pinner.Unpin()
	for i, arg := range args[1:] {
		if integer, err := strconv.ParseInt(arg, 0, 64); err == nil {
			words[i] = uintptr(integer)
			continue
		}
		memory := append([]byte(arg), 0)
		if arg == "buffer" {
			memory = make([]byte, 4096)
		}
		pinner.Pin(&memory[0])
		words[i] = uintptr(unsafe.Pointer(&memory[0]))
	}
	result, _, errno := unix.Syscall6(number, words[0], words[1], words[2], words[3], words[4], words[5])
	if errno != 0 {
		return errno
	}
	fmt.Println("ok", result)
	return nil
}
