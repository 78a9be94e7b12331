package firewall

import (
	"errors"
	"fmt"
	"math"
	"net"
	"net/netip"
	"os"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/agentrun/agentrun/netpolicy/internal/match"
	"github.com/agentrun/agentrun/netpolicy/internal/wire"
)

// firstGatePort is above the ports that the kernel picks for clients, so that a
// restored checkpoint finds its own ports free.
const firstGatePort = 61953

// Gate is where the gate listens, on the namespace's loopback addresses.
type Gate struct {
	// Port is for TCP and UDP.
	Port uint16 `json:"port"`
	// IPv6 says that synthetic IPv6 addresses are routed to it.
	IPv6 bool `json:"ipv6"`
}

// OpenGate routes the synthetic addresses and returns the gate's sockets, a TCP
// one then a UDP one for each address family. With everything, it also routes
// all other addresses, for a namespace that may have only loopback: without a
// route, connect fails before any rule sees it.
func OpenGate(everything bool) (Gate, []*os.File, error) {
	if err := netlink.LinkSetUp(&netlink.Device{LinkAttrs: netlink.LinkAttrs{Index: loopbackIndex}}); err != nil {
		return Gate{}, nil, fmt.Errorf("bring up loopback: %w", err)
	}
	gate := Gate{IPv6: true}
	for _, route := range routes(everything) {
		switch err := netlink.RouteReplace(route); {
		case err == nil:
		case route.Src.To4() == nil:
			gate.IPv6 = false // Engines often turn it off.
		default:
			return Gate{}, nil, fmt.Errorf("route %s to the gate: %w", route.Dst, err)
		}
	}
	for gate.Port = firstGatePort; ; gate.Port++ {
		sockets, err := listenOn(gate.Port)
		if err == nil {
			return gate, sockets, nil
		}
		if !errors.Is(err, unix.EADDRINUSE) || gate.Port == math.MaxUint16 {
			return Gate{}, nil, fmt.Errorf("open the gate's port: %w", err)
		}
	}
}

func routes(everything bool) []*netlink.Route {
	route := func(prefix netip.Prefix, kind int) *netlink.Route {
		source := net.IPv6loopback
		if prefix.Addr().Is4() {
			source = net.IPv4(127, 0, 0, 1)
		}
		return &netlink.Route{
			Dst:       &net.IPNet{IP: prefix.Addr().AsSlice(), Mask: net.CIDRMask(prefix.Bits(), prefix.Addr().BitLen())},
			LinkIndex: loopbackIndex, Src: source, Type: kind, Table: unix.RT_TABLE_MAIN,
			Scope: netlink.SCOPE_LINK, Priority: math.MaxInt32, // Any route of the engine's comes first.
		}
	}
	// IPv6 turns a unicast route by loopback into one that rejects.
	synthetic4, synthetic6 := match.Synthetic()
	all := []*netlink.Route{route(synthetic4, unix.RTN_UNICAST), route(synthetic6, unix.RTN_LOCAL)}
	if everything {
		all = append(all,
			route(netip.PrefixFrom(netip.IPv4Unspecified(), 0), unix.RTN_UNICAST),
			route(netip.PrefixFrom(netip.IPv6Unspecified(), 0), unix.RTN_LOCAL))
	}
	return all
}

func removeRoutes() (err error) {
	for _, route := range routes(true) {
		if failure := netlink.RouteDel(route); !errors.Is(failure, unix.ESRCH) && !errors.Is(failure, unix.EOPNOTSUPP) {
			err = errors.Join(err, failure)
		}
	}
	return err
}

func listenOn(port uint16) (sockets []*os.File, err error) {
	for _, domain := range []int{unix.AF_INET, unix.AF_INET6} {
		for _, kind := range []int{unix.SOCK_STREAM, unix.SOCK_DGRAM} {
			fd, err := unix.Socket(domain, kind|unix.SOCK_CLOEXEC, 0)
			if errors.Is(err, unix.EAFNOSUPPORT) {
				break
			}
			if err == nil {
				sockets = append(sockets, os.NewFile(uintptr(fd), "gate"))
				err = bindLoopback(fd, domain, kind, int(port))
			}
			if err != nil {
				wire.CloseAll(sockets)
				return nil, err
			}
		}
	}
	return sockets, nil
}

// bindLoopback sets neither SO_REUSEADDR nor SO_REUSEPORT, so the sandbox can't
// share the port.
func bindLoopback(fd, domain, kind, port int) error {
	var address unix.Sockaddr = &unix.SockaddrInet4{Port: port, Addr: [4]byte{127, 0, 0, 1}}
	if domain == unix.AF_INET6 {
		address = &unix.SockaddrInet6{Port: port, Addr: netip.IPv6Loopback().As16()}
		// An engine may turn IPv6 on only later.
		if err := unix.SetsockoptInt(fd, unix.SOL_IP, unix.IP_FREEBIND, 1); err != nil {
			return err
		}
	}
	if err := unix.Bind(fd, address); err != nil || kind != unix.SOCK_STREAM {
		return err
	}
	// Loopback has no congestion, and a host's default may be BBR, whose pacing
	// would only slow it. Nor does it need a deep queue. A refusal costs only speed.
	_ = unix.SetsockoptString(fd, unix.IPPROTO_TCP, unix.TCP_CONGESTION, "reno")
	_ = unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_NOTSENT_LOWAT, 128<<10)
	return unix.Listen(fd, unix.SOMAXCONN)
}

// SocketKind is the kind of socket to dial with.
type SocketKind struct{ IPv6, UDP bool }

// Sockets returns some unconnected sockets. With mark, the rules let them out.
func Sockets(kind SocketKind, mark bool) (sockets []*os.File, err error) {
	const batch = 16
	domain, transport := unix.AF_INET, unix.SOCK_STREAM
	if kind.IPv6 {
		domain = unix.AF_INET6
	}
	if kind.UDP {
		transport = unix.SOCK_DGRAM
	}
	for range batch {
		fd, err := unix.Socket(domain, transport|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
		if err == nil {
			sockets = append(sockets, os.NewFile(uintptr(fd), "socket"))
			if mark {
				err = unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_MARK, GateMark)
			}
		}
		if err != nil {
			wire.CloseAll(sockets)
			return nil, fmt.Errorf("make a socket: %w", err)
		}
	}
	return sockets, nil
}
