//go:build cgo && seccomp

package seccomp

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"runtime"
	"testing"
	"unsafe"

	runcseccomp "github.com/opencontainers/runc/libcontainer/seccomp"
	"github.com/opencontainers/runc/libcontainer/specconv"
	"github.com/opencontainers/runtime-spec/specs-go"
	libseccomp "github.com/seccomp/libseccomp-golang"
	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

// attempt is one system call, as a filter sees it.
type attempt struct {
	audit  uint32
	number uint32
	args   [6]uint64
}

// stack is a thread's filters, oldest first, in an interpreter.
type stack []*bpf.VM

func newStack(t testing.TB, programs ...[]byte) stack {
	t.Helper()
	var s stack
	for _, program := range programs {
		raw := make([]bpf.RawInstruction, len(program)/unix.SizeofSockFilter)
		_, err := binary.Decode(program, binary.NativeEndian, raw)
		check(t, err)
		code, _ := bpf.Disassemble(raw)
		vm, err := bpf.NewVM(code)
		check(t, err)
		s = append(s, vm)
	}
	return s
}

// run decides as the kernel does: the strictest action, and of equals the newest.
func (s stack) run(t testing.TB, a attempt) action {
	// The interpreter is for packets, and so reads each word as big-endian.
	data := make([]byte, 64)
	binary.BigEndian.PutUint32(data, a.number)
	binary.BigEndian.PutUint32(data[4:], a.audit)
	for i, arg := range a.args {
		binary.BigEndian.PutUint64(data[16+8*i:], arg<<32|arg>>32)
	}
	result := allow
	for _, vm := range s {
		got, err := vm.Run(data)
		check(t, err)
		if int32(got)>>16 <= int32(result)>>16 {
			result = action(got)
		}
	}
	return result
}

// onSpareThread runs work on a thread that ends with it, along with its filters.
func onSpareThread(work func() error) <-chan error {
	done := make(chan error, 1)
	go func() {
		runtime.LockOSThread()
		if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
			done <- err
			return
		}
		done <- work()
	}()
	return done
}

// libcontainerProgram returns the very program that libcontainer loads for a
// profile. It has libcontainer load it, and catches the call with a listener.
func libcontainerProgram(t testing.TB, profile *specs.LinuxSeccomp) []byte {
	t.Helper()
	config, err := specconv.SetupSeccomp(profile)
	check(t, err)
	config.Flags = nil // libcontainer then uses prctl, and yields to other goroutines

	listeners := make(chan libseccomp.ScmpFd, 1)
	done := onSpareThread(func() error {
		defer close(listeners)
		listener, err := listenForLoading()
		if err != nil {
			return err
		}
		listeners <- listener
		_, err = runcseccomp.InitSeccomp(config)
		return err
	})
	listener, ok := <-listeners
	if !ok {
		t.Fatal(<-done)
	}
	defer unix.Close(int(listener))

	var program []byte
	for {
		select {
		case err := <-done:
			check(t, err)
			return program
		default:
		}
		ready := []unix.PollFd{{Fd: int32(listener), Events: unix.POLLIN}}
		if _, _ = unix.Poll(ready, 1); ready[0].Revents&unix.POLLIN == 0 {
			continue
		}
		// A signal withdraws the request, and the thread then repeats it.
		if request, err := libseccomp.NotifReceive(listener); err == nil {
			if read, err := readProgram(request.Data.Args[2]); err == nil {
				program = read
			}
			_ = libseccomp.NotifRespond(listener, &libseccomp.ScmpNotifResp{ID: request.ID})
		}
	}
}

func listenForLoading() (libseccomp.ScmpFd, error) {
	filter := []unix.SockFilter{
		{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: offsetNumber},
		{Code: unix.BPF_JMP | unix.BPF_JEQ, K: unix.SYS_PRCTL, Jf: 3},
		{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: offsetArguments},
		{Code: unix.BPF_JMP | unix.BPF_JEQ, K: unix.PR_SET_SECCOMP, Jf: 1},
		{Code: unix.BPF_RET, K: unix.SECCOMP_RET_USER_NOTIF},
		{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ALLOW},
	}
	header := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	fd, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER,
		unix.SECCOMP_FILTER_FLAG_NEW_LISTENER, uintptr(unsafe.Pointer(&header)))
	if errno != 0 {
		return -1, fmt.Errorf("load a listening filter: %w", errno)
	}
	return libseccomp.ScmpFd(fd), nil
}

// readProgram reads a struct sock_fprog's instructions from our own memory.
func readProgram(address uint64) ([]byte, error) {
	memory, err := os.Open("/proc/self/mem")
	if err != nil {
		return nil, err
	}
	defer memory.Close()
	header := make([]byte, unix.SizeofSockFprog)
	_, headerErr := memory.ReadAt(header, int64(address))
	program := make([]byte, int(binary.NativeEndian.Uint16(header))*unix.SizeofSockFilter)
	_, err = memory.ReadAt(program, int64(binary.NativeEndian.Uint64(header[8:])))
	return program, errors.Join(headerErr, err)
}
