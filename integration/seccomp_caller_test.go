package integration

import (
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/opencontainers/runtime-spec/specs-go"
	libseccomp "github.com/seccomp/libseccomp-golang"
	"golang.org/x/sys/unix"

	"github.com/agentrun/agentrun/tests/rig"
)

// Under runc a profile comes into force after set-up, so it needn't allow any of it.
func TestSeccompProfileThatLeavesOutSetUpStillStarts(t *testing.T) {
	t.Parallel()
	const afterSetUp = `arch_prctl brk close close_range epoll_ctl epoll_pwait execve exit_group fcntl fstat fstatfs futex
		getdents64 getpid getppid gettid getuid madvise mmap mprotect newfstatat openat openat2 prlimit64 read readlinkat
		rt_sigaction rt_sigprocmask rt_sigreturn sched_yield sigaltstack statx tgkill write
		clock_nanosleep faccessat2 geteuid munmap`
	for _, fallback := range []specs.LinuxSeccompAction{specs.ActErrno, specs.ActTrace} {
		rt := rig.NewRuntime(t)
		for _, rt := range []*rig.Runtime{rt.Compat(), rt} {
			b := rig.NewBundle(t, "sh", "-c", "read -r ttl </proc/sys/net/ipv4/ip_default_ttl; echo $ttl; cd /bin || echo stuck")
			b.Spec.Linux.Seccomp = &specs.LinuxSeccomp{
				DefaultAction: fallback,
				Syscalls:      []specs.LinuxSyscall{{Names: strings.Fields(afterSetUp + " dup2 poll ppoll"), Action: specs.ActAllow}},
			}
			b.Spec.Domainname, b.Spec.Linux.Sysctl = "example.test", map[string]string{"net.ipv4.ip_default_ttl": "7"}
			b.Spec.Linux.Personality = &specs.LinuxPersonality{Domain: specs.PerLinux}
			b.Spec.Process.User = specs.User{UID: 1000, GID: 1000, AdditionalGids: []uint32{5}}
			b.Spec.Process.Scheduler = &specs.Scheduler{Policy: specs.SchedBatch}
			b.Spec.Process.IOPriority = &specs.LinuxIOPriority{Class: specs.IOPRIO_CLASS_BE, Priority: 5}
			b.Spec.Mounts = append(b.Spec.Mounts, specs.Mount{Type: "tmpfs", Source: "tmpfs", Destination: "/etc", Options: []string{"tmpcopyup"}})
			b.Bind(rig.Tree(t, map[string]string{".netrc": ""}), "/workspace", "rro")
			rt.Run(b).Prints("7\nstuck")
		}
	}
}

func TestSeccompTakesAnErrnoBesideAnActionThatReturnsNone(t *testing.T) {
	t.Parallel()
	edom := new(uint(unix.EDOM))
	for _, fallback := range []specs.LinuxSeccompAction{specs.ActAllow, specs.ActLog} {
		rt := rig.NewRuntime(t)
		for _, rt := range []*rig.Runtime{rt.Compat(), rt} {
			b := rig.ShellBundle(t, "probe syscall mkdirat -100 /made 0755")
			b.Spec.Linux.Seccomp = &specs.LinuxSeccomp{DefaultAction: fallback, DefaultErrnoRet: edom, Syscalls: []specs.LinuxSyscall{
				{Names: []string{"getppid"}, Action: specs.ActLog, ErrnoRet: edom},
				{Names: []string{"mkdirat"}, Action: specs.ActErrno, ErrnoRet: edom},
			}}
			rt.Run(b).Fails("EDOM")
		}
	}
}

func TestSeccompKeepsTheCallersStricterRules(t *testing.T) {
	t.Parallel()
	refuse := func(name string, args ...specs.LinuxSeccompArg) specs.LinuxSyscall {
		return specs.LinuxSyscall{Names: []string{name}, Action: specs.ActErrno, ErrnoRet: new(uint(unix.EDOM)), Args: args}
	}
	want := answers{
		"syscall mkdirat -100 /made 0755": "EDOM", // set-up needs this one
		"syscall socket 10 1 0":           "EDOM",
		"syscall socket 2 1 0":            "ok",
		"syscall socket 16 0x103 12":      "EPERM",
		"syscall ptrace 3 0":              "killed",
	}
	for _, hooks := range []*specs.Hooks{nil, {CreateContainer: shellHook("true")}} {
		b := rig.NewBundle(t)
		b.Spec.Hooks = hooks
		b.Spec.Linux.Seccomp = &specs.LinuxSeccomp{DefaultAction: specs.ActAllow, Syscalls: []specs.LinuxSyscall{
			refuse("mkdirat"),
			refuse("socket", specs.LinuxSeccompArg{Op: specs.OpEqualTo, Value: unix.AF_INET6}),
			{Names: []string{"ptrace"}, Action: specs.ActKillProcess},
		}}
		want.hold(t, rig.NewRuntime(t).WithPolicy("{version: 1, process: {hooks: [/bin/sh]}}"), b)
	}
}

func TestSeccompLeavesACreateContainerHookUnfiltered(t *testing.T) {
	t.Parallel()
	b := rig.NewBundle(t, "probe", "syscall", "unshare", "0")
	b.Spec.Hooks = &specs.Hooks{CreateContainer: shellHook(rig.Probe() + " syscall unshare 0")}
	// A hook that failed would keep the probe in the container from running at all.
	got := rig.NewRuntime(t).WithPolicy("{version: 1, process: {hooks: [/bin/sh]}}").Run(b)
	if !strings.HasPrefix(got.Stdout, "EPERM") {
		t.Errorf("want only the container's call denied in %s", got)
	}
}

func TestSeccompListenerDecidesOnlyWhatThePolicyAllows(t *testing.T) {
	t.Parallel()
	b := rig.NewBundle(t)
	b.Spec.Linux.Seccomp = &specs.LinuxSeccomp{
		DefaultAction: specs.ActAllow, ListenerPath: serveSeccompListener(t, unix.EDOM),
		Syscalls: []specs.LinuxSyscall{{Names: []string{"mkdirat", "unshare", "mount"}, Action: specs.ActNotify}},
	}
	const mkdir, unshare, mount = "syscall mkdirat -100 /made 0755", "syscall unshare 0", "syscall mount 0 0 0 0 0"
	rt := rig.NewRuntime(t)
	answers{mkdir: "EDOM", unshare: "EDOM", mount: "EDOM"}.hold(t, rt.Compat(), b)
	answers{mkdir: "EDOM", unshare: "EPERM", mount: "EPERM"}.hold(t, rt, b)
}

// serveSeccompListener is an agent that gives every call the same error.
func serveSeccompListener(t *testing.T, errno unix.Errno) (path string) {
	path = filepath.Join(rig.TempDir(t), "agent.sock")
	server, err := net.ListenUnix("unix", &net.UnixAddr{Name: path})
	rig.Must(t, err)
	t.Cleanup(func() { server.Close() })
	go func() {
		for {
			conn, err := server.AcceptUnix()
			if err != nil {
				return
			}
			control := make([]byte, unix.CmsgSpace(4))
			_, size, _, _, _ := conn.ReadMsgUnix(make([]byte, 1<<16), control)
			conn.Close()
			messages, _ := unix.ParseSocketControlMessage(control[:size])
			for _, message := range messages {
				fds, _ := unix.ParseUnixRights(&message)
				go answerNotifications(fds[0], errno)
			}
		}
	}()
	return path
}

func answerNotifications(fd int, errno unix.Errno) {
	defer unix.Close(fd)
	for {
		ready := []unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}
		if _, _ = unix.Poll(ready, -1); ready[0].Revents&unix.POLLHUP != 0 {
			return
		}
		if request, err := libseccomp.NotifReceive(libseccomp.ScmpFd(fd)); err == nil {
			_ = libseccomp.NotifRespond(libseccomp.ScmpFd(fd), &libseccomp.ScmpNotifResp{ID: request.ID, Error: int32(errno)})
		}
	}
}

func TestSeccompRecompilesADamagedFilter(t *testing.T) {
	t.Parallel()
	rt := rig.NewRuntime(t)
	b := rig.NewBundle(t, "probe", "syscall", "unshare", "0")
	rt.Run(b).Fails("EPERM")
	entries, _ := filepath.Glob(filepath.Join(rt.DataDir, "cache/seccomp/*"))
	if len(entries) != 1 {
		t.Fatalf("want one cached filter, got %q", entries)
	}
	first, err := os.Stat(entries[0])
	rig.Must(t, err)
	rt.Run(b).Fails("EPERM")
	if second, err := os.Stat(entries[0]); err != nil || !second.ModTime().Equal(first.ModTime()) {
		t.Errorf("the second run didn't use the cached filter: %v", err)
	}

	// Turn each "return EPERM" into "return allow".
	sound := rig.ReadFile(t, entries[0])
	damaged := strings.ReplaceAll(sound, "\x06\x00\x00\x00\x01\x00\x05\x00", "\x06\x00\x00\x00\x00\x00\xff\x7f")
	if damaged == sound {
		t.Fatal("the cached filter denies nothing")
	}
	rig.Must(t, os.WriteFile(entries[0], []byte(damaged), 0o600))
	rt.Run(b).Fails("EPERM")
	if rig.ReadFile(t, entries[0]) != sound {
		t.Error("the damaged filter wasn't replaced")
	}
}
