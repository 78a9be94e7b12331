// Package wire carries JSON messages, and descriptors with them, between
// agentrun's own processes.
package wire

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"

	"golang.org/x/sys/unix"
)

const (
	headerSize = 4
	maxMessage = 16 << 20
	maxFiles   = 64
)

// Conn is one end of a channel. Sends may be concurrent only if the caller locks.
type Conn struct {
	*net.UnixConn
	limit uint32
	files int
}

// New returns a channel over a connected stream socket.
func New(socket *net.UnixConn) *Conn { return &Conn{socket, maxMessage, maxFiles} }

// Pair returns a channel, and its other end for a child to pass to [FromFile].
func Pair() (*Conn, *os.File, error) {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, nil, os.NewSyscallError("socketpair", err)
	}
	theirs := os.NewFile(uintptr(fds[1]), "channel")
	ours, err := FromFile(os.NewFile(uintptr(fds[0]), "channel"))
	if err != nil {
		theirs.Close()
		return nil, nil, err
	}
	return ours, theirs, nil
}

// FromFile returns the channel over a socket, and closes the file.
func FromFile(file *os.File) (*Conn, error) {
	defer file.Close()
	conn, err := net.FileConn(file)
	if err != nil {
		return nil, err
	}
	socket, isUnix := conn.(*net.UnixConn)
	if !isUnix {
		conn.Close()
		return nil, errors.New("the channel is not a unix socket")
	}
	return New(socket), nil
}

// Distrust makes the channel take only short messages, and no descriptors.
func (c *Conn) Distrust() { c.limit, c.files = 64<<10, 0 }

// Send sends a message, with copies of the files.
func (c *Conn) Send(message any, files ...*os.File) error {
	body, err := json.Marshal(message)
	if err != nil {
		return err
	}
	frame := append(binary.BigEndian.AppendUint32(nil, uint32(len(body))), body...)
	var rights []byte
	if len(files) > 0 {
		fds := make([]int, len(files))
		for i, file := range files {
			fds[i] = int(file.Fd())
		}
		rights = unix.UnixRights(fds...)
	}
	n, _, err := c.WriteMsgUnix(frame, rights, nil)
	if err == nil && n < len(frame) {
		_, err = c.Write(frame[n:])
	}
	return err
}

// Receive reads the next message. The caller closes the files that came with it.
func (c *Conn) Receive(message any) ([]*os.File, error) {
	var header [headerSize]byte
	var rights []byte
	if c.files > 0 {
		rights = make([]byte, unix.CmsgSpace(4*c.files))
	}
	n, rightsSize, _, _, err := c.ReadMsgUnix(header[:], rights)
	if err != nil {
		return nil, err
	}
	files := parseRights(rights[:rightsSize])
	if err := c.readBody(header, n, message); err != nil {
		CloseAll(files)
		return nil, err
	}
	return files, nil
}

func (c *Conn) readBody(header [headerSize]byte, have int, message any) error {
	if _, err := io.ReadFull(c, header[have:]); err != nil {
		return err
	}
	size := binary.BigEndian.Uint32(header[:])
	if size > c.limit {
		return fmt.Errorf("a message of %d bytes is too long", size)
	}
	body := make([]byte, size)
	if _, err := io.ReadFull(c, body); err != nil {
		return err
	}
	return json.Unmarshal(body, message)
}

func parseRights(control []byte) (files []*os.File) {
	messages, _ := unix.ParseSocketControlMessage(control) // The kernel wrote them.
	for _, message := range messages {
		fds, _ := unix.ParseUnixRights(&message)
		for _, fd := range fds {
			files = append(files, os.NewFile(uintptr(fd), "received"))
		}
	}
	return files
}

// CloseAll closes files that were only read or passed on.
func CloseAll(files []*os.File) {
	for _, file := range files {
		file.Close()
	}
}
