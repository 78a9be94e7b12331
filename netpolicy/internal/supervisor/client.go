// Package supervisor is the process that stands by a gate, with the privilege
// that the gate lacks. It makes the gate's sockets, writes its audit records,
// and ends it when the last container has exited. It parses nothing from the
// sandbox, and ends with the gate.
package supervisor

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"github.com/agentrun/agentrun/audit"
	"github.com/agentrun/agentrun/internal/detach"
	"github.com/agentrun/agentrun/internal/reexec"
	"github.com/agentrun/agentrun/netpolicy/internal/confine"
	"github.com/agentrun/agentrun/netpolicy/internal/firewall"
	"github.com/agentrun/agentrun/netpolicy/internal/wire"
)

// Role names the supervisor's process.
const Role reexec.Role = "supervisor"

// The supervisor's files in its namespace's folder.
const (
	// socketName takes orders. It stays only if the supervisor was killed.
	socketName = "supervisor.sock"
	// lockName is locked for as long as it lives.
	lockName = "supervisor.lock"
)

const (
	answerTimeout = 20 * time.Second
	stopTimeout   = 5 * time.Second
)

// ErrNotRunning means that no supervisor took an order.
var ErrNotRunning = errors.New("the gate is not running")

// Starting is a supervisor that has had no order. It ends if its parent does.
type Starting struct {
	cmd     *exec.Cmd
	channel *wire.Conn
}

// Start starts a supervisor and its gate, and doesn't wait for them.
func Start(scratchDir string) (*Starting, error) {
	root, err := confine.EmptyRoot(scratchDir)
	if err != nil {
		return nil, fmt.Errorf("make the gate's root: %w", err)
	}
	defer root.Close()
	channel, theirs, err := wire.Pair()
	if err != nil {
		return nil, err
	}
	defer theirs.Close()
	cmd := reexec.Command(Role, theirs, root)
	cmd.Env = append(cmd.Env, "GOMAXPROCS=1", "GOGC=25") // It does little, and stays long.
	if err := detach.Start(cmd, scratchDir); err != nil {
		channel.Close()
		return nil, fmt.Errorf("start the gate's supervisor: %w", err)
	}
	return &Starting{cmd, channel}, nil
}

// Abandon ends a supervisor that is not needed after all.
func (s *Starting) Abandon() {
	s.channel.Close()
	_ = s.cmd.Wait() // The runtime's own reaper may get there first.
}

// Begin gives the first order, with the gate's sockets, and returns once the
// gate is serving. No other supervisor may be using the folder.
func (s *Starting) Begin(order Order, namespace *os.File, sockets []*os.File) error {
	if err := s.begin(order, namespace, sockets); err != nil {
		s.Abandon()
		_ = os.Remove(filepath.Join(order.Setup.Folder, socketName)) // It may not have been made.
		return fmt.Errorf("start the gate: %w", err)
	}
	s.channel.Close()
	go s.cmd.Wait() //nolint:errcheck // This only reaps it, for a caller that lives as long.
	return nil
}

func (s *Starting) begin(order Order, namespace *os.File, sockets []*os.File) error {
	lock, err := os.OpenFile(filepath.Join(order.Setup.Folder, lockName), os.O_RDONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	defer lock.Close()
	if err := unix.Flock(int(lock.Fd()), unix.LOCK_EX|unix.LOCK_NB); err != nil {
		return fmt.Errorf("another supervisor is running: %w", err)
	}
	_ = s.channel.SetDeadline(time.Now().Add(answerTimeout))
	_, err = s.channel.Call(order, nil, append([]*os.File{lock, namespace}, sockets...)...)
	return err
}

// withSocketAddress calls use with an address that is short however long the
// folder's path is.
func withSocketAddress(folder string, use func(*net.UnixAddr) error) error {
	dir, err := os.Open(folder)
	if err != nil {
		return err
	}
	defer dir.Close()
	return use(&net.UnixAddr{Net: "unix", Name: "/proc/self/fd/" + strconv.Itoa(int(dir.Fd())) + "/" + socketName})
}

// Instruct gives the running supervisor an order, and returns where its gate listens.
func Instruct(folder string, order Order) (gate firewall.Gate, err error) {
	err = withSocketAddress(folder, func(address *net.UnixAddr) error {
		socket, err := net.DialUnix("unix", nil, address)
		if err != nil {
			return err
		}
		defer socket.Close()
		_ = socket.SetDeadline(time.Now().Add(answerTimeout))
		_, err = wire.New(socket).Call(order, &gate)
		return err
	})
	if _, refused := errors.AsType[wire.RemoteError](err); err != nil && !refused {
		return gate, ErrNotRunning
	}
	return gate, err
}

// Stop ends the supervisor and its gate, if they are running, and returns when
// their records are written and they have gone.
func Stop(folder string) error {
	lock, err := os.Open(filepath.Join(folder, lockName))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer lock.Close()
	if !isHeld(lock) {
		return nil
	}
	// With the handle taken first, the pid is still the supervisor's if the lock is held later.
	content, _ := os.ReadFile(lock.Name())
	pid, _ := strconv.Atoi(string(content))
	handle, handleErr := unix.PidfdOpen(pid, 0)
	if handleErr == nil {
		defer unix.Close(handle)
	}
	_, _ = Instruct(folder, Order{}) // It may be ending by itself.
	if isReleased(lock) {
		return nil
	}
	if handleErr == nil && unix.PidfdSendSignal(handle, unix.SIGKILL, nil, 0) == nil && isReleased(lock) {
		return nil
	}
	return errors.New("the gate's supervisor doesn't end")
}

func isReleased(lock *os.File) bool {
	for deadline := time.Now().Add(stopTimeout); isHeld(lock); time.Sleep(200 * time.Microsecond) {
		if time.Now().After(deadline) {
			return false
		}
	}
	return true
}

func isHeld(lock *os.File) bool {
	return errors.Is(unix.Flock(int(lock.Fd()), unix.LOCK_SH|unix.LOCK_NB), unix.EWOULDBLOCK)
}

// WasKilled reports, once, that a supervisor ended without a word.
func WasKilled(folder string) bool {
	lock, err := os.Open(filepath.Join(folder, lockName))
	if err != nil {
		return false
	}
	defer lock.Close()
	return !isHeld(lock) && os.Remove(filepath.Join(folder, socketName)) == nil
}

// Death is the record of a gate that ended before its containers did.
func Death(cause string) audit.Record {
	return audit.Record{
		Event: audit.Gate, Decision: audit.Deny, Rule: "default.egress",
		Reason: "the gate died, so no name can be reached until `agentrun policy update` starts another: " + cause,
	}
}
