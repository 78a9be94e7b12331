package libsandbox

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/opencontainers/runc/libcontainer"
	"github.com/opencontainers/runc/libcontainer/configs"
	"github.com/opencontainers/runtime-spec/specs-go"
	"github.com/opencontainers/selinux/go-selinux"
	"github.com/sirupsen/logrus"
	"golang.org/x/sys/unix"
)

// Attachment connects a process to its caller.
type Attachment struct {
	// Stdin, Stdout and Stderr are /dev/null when nil.
	Stdin, Stdout, Stderr *os.File
	// Pipes says that those three are pipes made for this process. They then
	// go to the container's root user, so that it can reopen them.
	Pipes bool
	// ConsoleSocket receives the master end of the process's terminal.
	ConsoleSocket *os.File
	// PidfdSocket receives a pidfd for the process.
	PidfdSocket *os.File
	// Listeners are passed as systemd passes them, and Files after them.
	Listeners []*os.File
	Files     []*os.File
	// Notify gives a new sandbox a $NOTIFY_SOCKET: see [Sandbox.NotifySocket].
	Notify bool
	// Foreground says that the caller will stay until a new sandbox exits, and
	// then delete it, which spares some of the work of leaving it on its own.
	Foreground bool
}

// Process is a process in a sandbox. It is a child of the one that started it.
type Process struct{ process *libcontainer.Process }

// Pid returns the process's pid on the host.
func (p *Process) Pid() int {
	pid, _ := p.process.Pid() // It fails only before the process has started.
	return pid
}

// Signal sends a signal to the process.
func (p *Process) Signal(signal os.Signal) error { return p.process.Signal(signal) }

// Wait waits for the process to exit. As with [os/exec], failure is an error.
func (p *Process) Wait() (*os.ProcessState, error) { return p.process.Wait() }

// Kill ends the process and waits for it.
func (p *Process) Kill() {
	_ = p.Signal(unix.SIGKILL)
	_, _ = p.Wait()
}

func validateProcess(process *specs.Process) error {
	switch {
	case process == nil:
		return errors.New("process property must not be empty")
	case process.Cwd == "":
		return errors.New("process.cwd must not be empty")
	case !filepath.IsAbs(process.Cwd):
		return errors.New("process.cwd must be an absolute path")
	case len(process.Args) == 0:
		return errors.New("process.args must not be empty")
	case process.SelinuxLabel != "" && !selinux.GetEnabled():
		return errors.New("process.selinuxLabel is set, but SELinux is disabled or not supported")
	}
	return nil
}

// newProcess converts a spec's process for libcontainer.
func (s *Sandbox) newProcess(spec *specs.Process, attachment Attachment) (*libcontainer.Process, error) {
	process := &libcontainer.Process{
		Args:            spec.Args,
		Env:             spec.Env,
		Cwd:             spec.Cwd,
		UID:             int(spec.User.UID),
		GID:             int(spec.User.GID),
		Label:           spec.SelinuxLabel,
		AppArmorProfile: spec.ApparmorProfile,
		NoNewPrivileges: &spec.NoNewPrivileges,
		Scheduler:       spec.Scheduler,
		IOPriority:      spec.IOPriority,
		LogLevel:        strconv.Itoa(int(logrus.GetLevel())),
	}
	for _, gid := range spec.User.AdditionalGids {
		process.AdditionalGroups = append(process.AdditionalGroups, int(gid))
	}
	if size := spec.ConsoleSize; size != nil {
		process.ConsoleWidth, process.ConsoleHeight = uint16(size.Width), uint16(size.Height)
	}
	if sets := spec.Capabilities; sets != nil {
		process.Capabilities = &configs.Capabilities{
			Bounding: sets.Bounding, Effective: sets.Effective, Permitted: sets.Permitted,
			Inheritable: sets.Inheritable, Ambient: sets.Ambient,
		}
	}
	var err error
	if process.Rlimits, err = convertRlimits(spec.Rlimits); err != nil {
		return nil, err
	}
	if process.CPUAffinity, err = configs.ConvertCPUAffinity(spec.ExecCPUAffinity); err != nil {
		return nil, err
	}
	return process, s.attach(process, attachment)
}

func (s *Sandbox) attach(process *libcontainer.Process, attachment Attachment) error {
	// A nil *os.File in an interface would not be nil.
	if attachment.Stdin != nil {
		process.Stdin = attachment.Stdin
	}
	if attachment.Stdout != nil {
		process.Stdout = attachment.Stdout
	}
	if attachment.Stderr != nil {
		process.Stderr = attachment.Stderr
	}
	process.ConsoleSocket, process.PidfdSocket = attachment.ConsoleSocket, attachment.PidfdSocket
	process.ExtraFiles = slices.Concat(attachment.Listeners, attachment.Files)
	if count := len(attachment.Listeners); count > 0 {
		process.Env = append(slices.Clip(process.Env), "LISTEN_FDS="+strconv.Itoa(count), "LISTEN_PID=1")
	}
	if !attachment.Pipes {
		return nil
	}
	config := s.container.Config()
	uid, uidErr := config.HostRootUID()
	gid, gidErr := config.HostRootGID()
	if err := errors.Join(uidErr, gidErr); err != nil {
		return err
	}
	return errors.Join(attachment.Stdin.Chown(uid, gid), attachment.Stdout.Chown(uid, gid), attachment.Stderr.Chown(uid, gid))
}

// rlimitNames is indexed by the kernel's number for each limit.
var rlimitNames = [...]string{
	unix.RLIMIT_AS: "RLIMIT_AS", unix.RLIMIT_CORE: "RLIMIT_CORE", unix.RLIMIT_CPU: "RLIMIT_CPU",
	unix.RLIMIT_DATA: "RLIMIT_DATA", unix.RLIMIT_FSIZE: "RLIMIT_FSIZE", unix.RLIMIT_LOCKS: "RLIMIT_LOCKS",
	unix.RLIMIT_MEMLOCK: "RLIMIT_MEMLOCK", unix.RLIMIT_MSGQUEUE: "RLIMIT_MSGQUEUE", unix.RLIMIT_NICE: "RLIMIT_NICE",
	unix.RLIMIT_NOFILE: "RLIMIT_NOFILE", unix.RLIMIT_NPROC: "RLIMIT_NPROC", unix.RLIMIT_RSS: "RLIMIT_RSS",
	unix.RLIMIT_RTPRIO: "RLIMIT_RTPRIO", unix.RLIMIT_RTTIME: "RLIMIT_RTTIME",
	unix.RLIMIT_SIGPENDING: "RLIMIT_SIGPENDING", unix.RLIMIT_STACK: "RLIMIT_STACK",
}

func convertRlimits(rlimits []specs.POSIXRlimit) ([]configs.Rlimit, error) {
	var converted []configs.Rlimit
	for _, rlimit := range rlimits {
		number := slices.Index(rlimitNames[:], rlimit.Type)
		if number < 0 {
			return nil, fmt.Errorf("wrong rlimit value: %s", rlimit.Type)
		}
		converted = append(converted, configs.Rlimit{Type: number, Hard: rlimit.Hard, Soft: rlimit.Soft})
	}
	return converted, nil
}
