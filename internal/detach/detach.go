// Package detach starts helpers that outlive the command that started them.
package detach

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"

	"github.com/opencontainers/runc/libcontainer/exeseal"
	"golang.org/x/sys/unix"
)

// Start starts a command from reexec.Command in a session of its own, from a
// copy of this binary that nothing can write through (CVE-2019-5736). Unless
// the command says otherwise it has none of the caller's standard streams, for
// whose end an engine waits. scratchDir is a private folder, and stays empty.
//
// The helper must call [CloseInherited] first.
func Start(cmd *exec.Cmd, scratchDir string) error {
	sealed, err := exeseal.CloneSelfExe(scratchDir)
	if err != nil {
		return fmt.Errorf("seal a copy of this program: %w", err)
	}
	cmd.Path = "/proc/self/fd/" + strconv.Itoa(3+len(cmd.ExtraFiles))
	cmd.ExtraFiles = append(cmd.ExtraFiles, sealed)
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	cmd.SysProcAttr.Setsid = true
	return errors.Join(cmd.Start(), sealed.Close())
}

// CloseInherited closes what a helper inherited after its first keep extra
// files, such as the descriptors that an engine passed for the container, and
// keeps those files from its own children. It also gives the process its
// role's name, which would otherwise be a descriptor's number.
func CloseInherited(keep int) error {
	entries, err := os.ReadDir("/proc/self/fd")
	if err != nil {
		return err
	}
	for _, entry := range entries {
		fd, _ := strconv.Atoi(entry.Name())
		// What this process opened for itself is marked close-on-exec.
		flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0)
		switch {
		case fd < 3 || err != nil || flags&unix.FD_CLOEXEC != 0:
		case fd < 3+keep:
			unix.CloseOnExec(fd)
		default:
			_ = unix.Close(fd)
		}
	}
	// The name is only for people who read ps.
	_ = os.WriteFile("/proc/self/comm", []byte(strings.Replace(os.Args[0], ":", "-", 1)), 0)
	return nil
}
