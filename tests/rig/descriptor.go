package rig

import (
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// DescriptorSocket is the engine's end of --console-socket or --pidfd-socket.
type DescriptorSocket struct {
	Path string

	t        testing.TB
	listener *net.UnixListener
}

// NewDescriptorSocket listens on a new path.
func NewDescriptorSocket(t testing.TB) *DescriptorSocket {
	t.Helper()
	path := filepath.Join(TempDir(t), "socket")
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: path})
	Must(t, err)
	t.Cleanup(func() { listener.Close() })
	return &DescriptorSocket{Path: path, t: t, listener: listener}
}

// Receive returns the descriptor that the runtime sent.
func (s *DescriptorSocket) Receive() *os.File {
	s.t.Helper()
	Must(s.t, s.listener.SetDeadline(time.Now().Add(patience)))
	conn, err := s.listener.AcceptUnix()
	Must(s.t, err)
	defer conn.Close()
	name, file := ReceiveMessage(s.t, conn)
	if file == nil {
		s.t.Fatalf("the message %q came with no descriptor", name)
	}
	return file
}

// ReceiveMessage returns the next message, and its descriptor if it has one.
func ReceiveMessage(t testing.TB, conn *net.UnixConn) (string, *os.File) {
	t.Helper()
	Must(t, conn.SetDeadline(time.Now().Add(patience)))
	data, control := make([]byte, 4096), make([]byte, unix.CmsgSpace(4))
	dataSize, controlSize, _, _, err := conn.ReadMsgUnix(data, control)
	Must(t, err)
	text := string(data[:dataSize])
	if controlSize == 0 {
		return text, nil
	}
	messages, err := unix.ParseSocketControlMessage(control[:controlSize])
	Must(t, err)
	descriptors, err := unix.ParseUnixRights(&messages[0])
	Must(t, err)
	return text, os.NewFile(uintptr(descriptors[0]), text)
}
