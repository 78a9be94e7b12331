package gate

import (
	"context"
	"net"
	"net/netip"

	"github.com/agentrun/agentrun/audit"
	"github.com/agentrun/agentrun/netpolicy/internal/match"
)

// target is where a client wants to go.
type target struct {
	// host is a canonical name, or else the text of address.
	host    string
	address netip.Addr
	port    uint16
}

func (t target) decide(rules *match.Rules) match.Verdict {
	if t.address.IsValid() {
		return rules.Address(netip.AddrPortFrom(t.address, t.port), false)
	}
	return rules.Name(t.host, t.port)
}

// serve decides a connection that was made to some address and redirected.
func (g *gate) serve(client *net.TCPConn, original netip.AddrPort) {
	const dnsPort = 53
	address := original.Addr()
	to := target{address.String(), address, original.Port()}
	switch {
	case to.port == dnsPort:
		g.serveQueryStream(client, original)
		return
	case address.IsLoopback(): // It was made to the gate's own port.
		return
	case match.IsSynthetic(address):
		name, known := g.names.nameOf(address)
		if !known {
			g.refuse(client, audit.Connect, to, match.Verdict{Rule: match.RuleDefault, Reason: "no name was given this address"})
			return
		}
		to = target{host: name, port: to.port}
	}
	if verdict := to.decide(g.current.Load().rules); !verdict.Allowed {
		g.refuse(client, audit.Connect, to, verdict)
		return
	}

	ctx, cancel := context.WithCancel(g.ctx)
	defer cancel()
	defer context.AfterFunc(ctx, func() { abort(client) })()
	isInspected := func() bool { return !to.address.IsValid() && g.inspector.Inspects(to.host, to.port) }
	inspected := isInspected()
	defer g.watch(&flow{to, func(rules *match.Rules) match.Verdict {
		if !inspected && isInspected() {
			return match.Verdict{Rule: "default.inspection"}
		}
		return to.decide(rules)
	}, cancel})()

	if inspected {
		g.inspector.Serve(ctx, client, to.host, to.port)
		return
	}
	t := &tunnel{gate: g, ctx: ctx, to: to, client: client}
	t.run()
}

func (g *gate) refuse(client *net.TCPConn, event audit.Event, to target, verdict match.Verdict) {
	g.recordVerdict(event, to, verdict)
	abort(client)
}

// abort resets a connection, so that its peer can't take the end for a tidy one.
func abort(conn net.Conn) {
	if tcp, isTCP := conn.(interface{ SetLinger(int) error }); isTCP {
		_ = tcp.SetLinger(0) // It may be closed already.
	}
	conn.Close()
}
