package gate

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"sync/atomic"
	"time"

	"github.com/agentrun/agentrun/audit"
	"github.com/agentrun/agentrun/netpolicy/internal/match"
	"github.com/agentrun/agentrun/netpolicy/internal/sniff"
	"github.com/agentrun/agentrun/policy"
)

const (
	ruleServerName = "default.server_name"
	ruleProtocol   = "default.web_ports"

	// openingTimeout bounds the wait for a ClientHello that has begun, and for
	// any opening on a web port.
	openingTimeout = time.Minute
	firstReadSize  = 2048
)

// tunnel carries a connection that the gate doesn't look into, beyond the name
// in its opening.
type tunnel struct {
	gate   *gate
	ctx    context.Context
	to     target
	client *net.TCPConn

	server *upstream
	// fromServer has the number of bytes that the server sent, once it has finished.
	fromServer chan int64
	// dismissed is set before the gate hangs up on a server that it dialled early.
	dismissed atomic.Bool

	opening []byte
	// passed is how much of the opening the server has had.
	passed int
}

// isWeb reports whether the port is one that front ends share among many hosts.
// There the client speaks first, and what the gate can't read doesn't pass.
func (t *tunnel) isWeb() bool { return t.to.port == 80 || t.to.port == 443 }

func (t *tunnel) run() {
	defer func() {
		if t.server != nil {
			t.server.Close()
		}
	}()
	if t.to.address.IsValid() {
		t.relay()
		return
	}
	// Elsewhere, the server may speak first.
	if !t.isWeb() && !t.dial() {
		return
	}
	kind, serverName, err := t.readOpening()
	deny := func(event audit.Event, rule, reason string) {
		t.gate.refuse(t.client, event, t.to, match.Verdict{Rule: rule, Reason: reason})
	}
	switch {
	case errors.Is(err, io.EOF) && kind == sniff.Undecided && t.server != nil:
		t.relay()
	case errors.Is(err, io.EOF) && len(t.opening) == 0:
		// A program that only checks that it can connect needs a rule too.
		t.gate.recordVerdict(audit.Connect, t.to, t.to.decide(t.gate.current.Load().rules))
	case err != nil:
		abort(t.client)
	case kind == sniff.HTTP:
		t.serveHTTP()
	case kind == sniff.BadTLS:
		deny(audit.TLS, ruleServerName, "the ClientHello is malformed or too long")
	case kind == sniff.TLS && serverName == "":
		deny(audit.TLS, ruleServerName, "the ClientHello names no server")
	case kind == sniff.TLS && !t.isNamedBy(serverName):
		deny(audit.TLS, ruleServerName, fmt.Sprintf("the ClientHello names another server, %s", serverName))
	case kind == sniff.Opaque && t.isWeb():
		deny(audit.Connect, ruleProtocol, "ports 80 and 443 carry only TLS, HTTP and SSH")
	default:
		t.relay()
	}
}

// isNamedBy takes only ASCII: a server wouldn't map other spellings as the policy does.
func (t *tunnel) isNamedBy(serverName string) bool {
	host, err := policy.CanonicalHost(serverName)
	return err == nil && host == t.to.host && !slices.ContainsFunc([]byte(serverName), func(b byte) bool { return b > '~' })
}

// readOpening reads until it can tell what the client speaks. A server that has
// been dialled gets the bytes that leave that open, since the client may be
// waiting for its answer. So no timer decides, and none can be outwaited.
func (t *tunnel) readOpening() (kind sniff.Kind, serverName string, err error) {
	defer func() { _ = t.client.SetReadDeadline(time.Time{}) }()
	for timed := false; ; {
		if !timed && (t.isWeb() || kind == sniff.PartialTLS) {
			timed = t.client.SetReadDeadline(time.Now().Add(openingTimeout)) == nil
		}
		t.opening = slices.Grow(t.opening, firstReadSize)
		n, err := t.client.Read(t.opening[len(t.opening):min(cap(t.opening), sniff.MaxOpening)])
		if err != nil {
			return kind, "", err
		}
		t.opening = t.opening[:len(t.opening)+n]
		switch kind, serverName = sniff.Classify(t.opening); {
		case kind == sniff.Undecided && t.server != nil:
			if err := t.passOpening(); err != nil {
				return kind, "", err
			}
		case kind != sniff.Undecided && kind != sniff.PartialTLS:
			return kind, serverName, nil
		}
	}
}

func (t *tunnel) passOpening() (err error) {
	if t.passed < len(t.opening) {
		_, err = t.server.Write(t.opening[t.passed:])
		t.passed = len(t.opening)
	}
	return err
}

// dial connects to the server and starts to carry what it sends.
func (t *tunnel) dial() bool {
	server, err := t.gate.dial(t.ctx, t.to)
	if err != nil {
		abort(t.client)
		return false
	}
	t.server, t.fromServer = server, make(chan int64, 1)
	context.AfterFunc(t.ctx, func() { abort(server.Conn) })
	go func() {
		n, err := pump(t.client, server.Conn)
		if err != nil && !t.dismissed.Load() {
			abort(t.client)
		}
		if err != nil {
			abort(server.Conn)
		}
		t.fromServer <- n
	}()
	return true
}

// relay carries both directions until each has ended.
func (t *tunnel) relay() {
	if t.server == nil && !t.dial() {
		return
	}
	err := t.passOpening()
	t.opening = nil
	if err == nil {
		_, err = pump(t.server.Conn, t.client)
	}
	if errors.Is(err, errSource) {
		abort(t.server.Conn)
	}
	// If it was the server that stopped listening, its last words still count.
	<-t.fromServer
}

// serveHTTP hands the connection to the inspector, which checks the Host of each
// request, and dials for itself.
func (t *tunnel) serveHTTP() {
	if t.server != nil {
		t.dismissed.Store(true)
		t.server.Close()
		if spoke := <-t.fromServer > 0; spoke {
			t.gate.refuse(t.client, audit.Connect, t.to, match.Verdict{Rule: ruleServerName, Reason: "HTTP began after the server had spoken"})
			return
		}
	} else if now := t.gate.current.Load(); now.proxy != nil {
		// The inspector will dial only the proxy, which leaves no record of this host.
		t.gate.recordVerdict(audit.Connect, t.to, t.to.decide(now.rules))
	}
	t.gate.inspector.Serve(t.ctx, replayed{t.client, io.MultiReader(bytes.NewReader(t.opening), t.client)}, t.to.host, t.to.port)
}

// replayed is a connection whose opening is read again.
type replayed struct {
	halfCloser
	reader io.Reader
}

func (r replayed) Read(p []byte) (int, error) { return r.reader.Read(p) }
