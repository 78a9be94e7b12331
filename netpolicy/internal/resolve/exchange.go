package resolve

import (
	"context"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"strings"
	"time"

	"golang.org/x/net/dns/dnsmessage"

	"github.com/agentrun/agentrun/netpolicy/internal/firewall"
)

const (
	// PacketSize is the largest UDP message that is asked for or read.
	PacketSize = 1232
	// attemptTimeout is the wait for one answer, and attempts is how often
	// the list of servers is tried.
	attemptTimeout = 2 * time.Second
	attempts       = 2
)

// query asks the servers in turn. The message is made here, so that nothing of
// the sandbox's query leaves but the name and the type.
func (r *Resolver) query(ctx context.Context, host string, kind dnsmessage.Type) (*dnsmessage.Message, error) {
	name, err := dnsmessage.NewName(host + ".")
	if err != nil {
		return nil, err
	}
	question := dnsmessage.Question{Name: name, Type: kind, Class: dnsmessage.ClassINET}
	err = errors.New("there is no name server to ask: set network.dns")
	servers := r.servers()
	for range attempts {
		for _, server := range servers {
			var reply *dnsmessage.Message
			if server == firewall.DockerResolver() {
				reply, err = r.askDocker(ctx, question)
			} else {
				reply, err = r.ask(ctx, server, question)
			}
			if err == nil {
				return reply, nil
			}
			err = fmt.Errorf("ask %s: %w", server, err)
		}
	}
	return nil, err
}

func (r *Resolver) ask(ctx context.Context, server netip.AddrPort, question dnsmessage.Question) (*dnsmessage.Message, error) {
	ctx, cancel := context.WithTimeout(ctx, attemptTimeout)
	defer cancel()
	reply, err := r.exchange(ctx, server, true, question)
	if err == nil && reply.Truncated {
		return r.exchange(ctx, server, false, question)
	}
	return reply, err
}

func (r *Resolver) exchange(ctx context.Context, server netip.AddrPort, udp bool, question dnsmessage.Question, options ...dnsmessage.Option) (*dnsmessage.Message, error) {
	query := newQuery(question, options)
	packed, err := query.Pack()
	if err != nil {
		return nil, err
	}
	conn, err := r.dial(ctx, server, udp)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.SetDeadline(time.Now()) })()

	send, receive := WriteStream, ReadStream
	if udp {
		send, receive = writePacket, readPacket
	}
	if err := send(conn, packed); err != nil {
		return nil, err
	}
	for {
		if packed, err = receive(conn); err != nil {
			return nil, err
		}
		reply, answers := parseReply(packed, query)
		switch {
		case !answers:
		case reply.RCode == dnsmessage.RCodeSuccess || reply.RCode == dnsmessage.RCodeNameError:
			return reply, nil
		default:
			return nil, fmt.Errorf("it answered %s", strings.TrimPrefix(reply.RCode.String(), "RCode"))
		}
	}
}

func newQuery(question dnsmessage.Question, options []dnsmessage.Option) *dnsmessage.Message {
	var id [2]byte
	rand.Read(id[:])
	return &dnsmessage.Message{
		Header:      dnsmessage.Header{ID: binary.BigEndian.Uint16(id[:]), RecursionDesired: true},
		Questions:   []dnsmessage.Question{question},
		Additionals: []dnsmessage.Resource{Extension(options...)},
	}
}

// Extension returns the EDNS record that offers [PacketSize].
func Extension(options ...dnsmessage.Option) dnsmessage.Resource {
	return dnsmessage.Resource{
		Header: dnsmessage.ResourceHeader{Name: dnsmessage.MustNewName("."), Type: dnsmessage.TypeOPT, Class: PacketSize},
		Body:   &dnsmessage.OPTResource{Options: options},
	}
}

// parseReply reports false for anything but an answer to the query.
func parseReply(packed []byte, query *dnsmessage.Message) (*dnsmessage.Message, bool) {
	var parser dnsmessage.Parser
	header, err := parser.Start(packed)
	if err != nil || !header.Response || header.ID != query.ID {
		return nil, false
	}
	questions, err := parser.AllQuestions()
	if err != nil || len(questions) != 1 || !sameQuestion(questions[0], query.Questions[0]) {
		return nil, false
	}
	answers, err := parser.AllAnswers()
	return &dnsmessage.Message{Header: header, Answers: answers}, err == nil || header.Truncated
}

func sameQuestion(a, b dnsmessage.Question) bool {
	return a.Type == b.Type && a.Class == b.Class && hostOf(a.Name) == hostOf(b.Name)
}

func hostOf(name dnsmessage.Name) string {
	return strings.ToLower(strings.TrimSuffix(name.String(), "."))
}

func writePacket(conn net.Conn, message []byte) error {
	_, err := conn.Write(message)
	return err
}

func readPacket(conn net.Conn) ([]byte, error) {
	packet := make([]byte, PacketSize)
	n, err := conn.Read(packet)
	return packet[:n], err
}

// WriteStream sends one DNS message over TCP.
func WriteStream(conn net.Conn, message []byte) error {
	return writePacket(conn, append(binary.BigEndian.AppendUint16(nil, uint16(len(message))), message...))
}

// ReadStream reads one DNS message from TCP.
func ReadStream(conn net.Conn) ([]byte, error) {
	var size uint16
	if err := binary.Read(conn, binary.BigEndian, &size); err != nil {
		return nil, err
	}
	message := make([]byte, size)
	_, err := io.ReadFull(conn, message)
	return message, err
}
