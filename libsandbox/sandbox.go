package libsandbox

import (
	"errors"
	"os"
	"slices"
	"time"

	"github.com/opencontainers/runc/libcontainer"
	"github.com/opencontainers/runc/libcontainer/system"
	"github.com/opencontainers/runc/libcontainer/utils"
	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"github.com/agentrun/agentrun/netpolicy"
	"github.com/agentrun/agentrun/policy"
)

// Sandbox is a container and the policy that it runs under. It is not safe for
// use by several goroutines, but several processes may each hold one.
type Sandbox struct {
	id string
	// runtime has the folders that were in force when the sandbox was created.
	runtime Runtime
	record  record
	// container is nil until libcontainer has started init.
	container *libcontainer.Container
	// stateFile is libcontainer's state file as it was when container was read.
	stateFile os.FileInfo
	// child is the pid of init, if it was started through this value.
	child int
	// network is what sealing holds on to until release.
	network netpolicy.Seal
}

// Load returns the sandbox with this ID under the runtime's root.
func (r *Runtime) Load(id string) (*Sandbox, error) {
	if err := validateID(id); err != nil {
		return nil, err
	}
	s := &Sandbox{id: id, runtime: *r}
	if err := s.refresh(); err != nil {
		return nil, err
	}
	return s, nil
}

// refresh reads the state, unless the sandbox already has the latest.
func (s *Sandbox) refresh() error {
	if err := s.loadRecord(); err != nil {
		return err
	}
	latest := s.statState()
	if latest != nil && s.stateFile != nil && os.SameFile(latest, s.stateFile) && latest.ModTime().Equal(s.stateFile.ModTime()) {
		return nil
	}
	container, err := libcontainer.Load(s.path(libcontainerDir), s.id)
	if err != nil && !errors.Is(err, ErrNotExist) {
		return err
	}
	s.container, s.stateFile, s.child = container, latest, 0
	return nil
}

func (s *Sandbox) statState() os.FileInfo {
	info, _ := os.Stat(s.path(libcontainerDir + "/" + s.id + "/state.json"))
	return info
}

// ID returns the container's ID.
func (s *Sandbox) ID() string { return s.id }

// Policy returns the policy as it was resolved when the sandbox was created,
// with any later update of its network rules.
func (s *Sandbox) Policy() *policy.Policy { return s.record.Policy }

// StatePaused is the status of a frozen sandbox, which OCI doesn't name.
const StatePaused specs.ContainerState = "paused"

// State describes a sandbox. As JSON, it is what runc prints.
type State struct {
	OCIVersion  string               `json:"ociVersion"`
	ID          string               `json:"id"`
	Pid         int                  `json:"pid"`
	Status      specs.ContainerState `json:"status"`
	Bundle      string               `json:"bundle"`
	Rootfs      string               `json:"rootfs"`
	Created     time.Time            `json:"created"`
	Annotations map[string]string    `json:"annotations,omitempty"`
}

// State returns the sandbox's state now.
func (s *Sandbox) State() (State, error) {
	state := State{OCIVersion: specs.Version, ID: s.id, Bundle: s.record.Bundle, Rootfs: s.record.Rootfs, Created: s.record.Created}
	var err error
	if state.Status, state.Pid, err = s.observe(); err != nil || s.container == nil {
		return state, err
	}
	_, state.Annotations = utils.Annotations(s.container.Config().Labels)
	return state, nil
}

// observe returns the status, and the pid of init or zero if it isn't alive.
func (s *Sandbox) observe() (specs.ContainerState, int, error) {
	if s.container == nil {
		if s.busy() {
			return specs.StateCreating, 0, nil
		}
		return specs.StateStopped, 0, nil
	}
	// Each look at init below mounts a /proc of its own.
	if s.child != 0 && errors.Is(unix.Kill(s.child, 0), unix.ESRCH) {
		return specs.StateStopped, 0, nil
	}
	state, err := s.container.OCIState()
	switch {
	case err != nil:
		return "", s.headlessInit(), err
	case state.Status == specs.StateCreated && hasExeced(state.Pid):
		return specs.StateRunning, state.Pid, nil // See start.go.
	case state.Status == specs.StateStopped:
		if pid := s.headlessInit(); pid != 0 {
			return specs.StateRunning, pid, nil
		}
	}
	return state.Status, state.Pid, nil
}

func (s *Sandbox) status() (specs.ContainerState, error) {
	status, _, err := s.observe()
	return status, err
}

// pid returns the pid of init, or zero if it isn't alive.
func (s *Sandbox) pid() int {
	if s.container == nil {
		return 0
	}
	_, pid, _ := s.observe()
	return pid
}

// headlessInit returns the pid of an init whose first thread has exited while
// others run on, or else zero. libcontainer takes such a container for stopped,
// so a hostile program could use that to survive kill and delete.
func (s *Sandbox) headlessInit() int {
	state, err := s.container.State()
	if err != nil {
		return 0
	}
	if stat, err := system.Stat(state.InitProcessPid); err != nil || stat.StartTime != state.InitProcessStartTime {
		return 0
	}
	// A cgroup lists a process until its last thread has gone.
	if pids, _ := s.container.Processes(); !slices.Contains(pids, state.InitProcessPid) {
		return 0
	}
	return state.InitProcessPid
}

// started returns the container, for the calls that need init to have existed.
func (s *Sandbox) started() (*libcontainer.Container, error) {
	if s.container == nil {
		return nil, ErrNotRunning
	}
	return s.container, nil
}

// Signal sends a signal to the sandbox's first process.
func (s *Sandbox) Signal(signal os.Signal) error {
	container, err := s.started()
	if err != nil {
		return err
	}
	err = container.Signal(signal)
	if number, isUnix := signal.(unix.Signal); isUnix && errors.Is(err, ErrNotRunning) {
		if pid := s.headlessInit(); pid != 0 && unix.Kill(pid, number) == nil {
			return nil
		}
	}
	return err
}

// Pause freezes every process in the sandbox.
func (s *Sandbox) Pause() error {
	container, err := s.started()
	if err != nil {
		return err
	}
	return container.Pause()
}

// Resume thaws a paused sandbox.
func (s *Sandbox) Resume() error {
	container, err := s.started()
	if err != nil {
		return err
	}
	return container.Resume()
}

// Pids returns the host's pids of the processes in the sandbox.
func (s *Sandbox) Pids() ([]int, error) {
	if s.container == nil {
		return nil, nil
	}
	return s.container.Processes()
}

// Stats returns what the sandbox has used.
func (s *Sandbox) Stats() (*libcontainer.Stats, error) {
	container, err := s.started()
	if err != nil {
		return nil, err
	}
	return container.Stats()
}

// NotifyOOM returns a channel that receives each time the sandbox runs out of
// memory, and closes when its cgroup is gone.
func (s *Sandbox) NotifyOOM() (<-chan struct{}, error) {
	container, err := s.started()
	if err != nil {
		return nil, err
	}
	return container.NotifyOOM()
}

// Explain lists what the policy changed in this sandbox, and why.
func (s *Sandbox) Explain() ([]policy.Change, error) {
	if err := s.requireSealed(); err != nil || !s.Policy().Hardened() {
		return nil, err
	}
	var sealed seal
	err := s.load(sealFile, &sealed)
	return sealed.Changes, err
}
