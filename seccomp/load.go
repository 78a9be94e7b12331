package seccomp

import (
	"fmt"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Load puts the calling thread, and all that it starts, under [Filters.Early].
// The thread must be locked to its goroutine, and must have CAP_SYS_ADMIN or
// no-new-privileges, as a container's init has before libcontainer.Init.
func Load(program []byte) error {
	count := len(program) / unix.SizeofSockFilter
	if count == 0 || count > unix.BPF_MAXINSNS || len(program)%unix.SizeofSockFilter != 0 {
		return fmt.Errorf("load the seccomp filter: %d bytes are not a program", len(program))
	}
	instructions := make([]unix.SockFilter, count)
	copy(unsafe.Slice((*byte)(unsafe.Pointer(&instructions[0])), len(program)), program)
	header := unix.SockFprog{Len: uint16(count), Filter: &instructions[0]}
	// Whether to force the speculation mitigation is left to the late filter,
	// which has the caller's flags. Once forced, it can't be lifted.
	_, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER,
		unix.SECCOMP_FILTER_FLAG_SPEC_ALLOW, uintptr(unsafe.Pointer(&header)))
	if errno != 0 {
		return fmt.Errorf("load the seccomp filter: %w", errno)
	}
	return nil
}
