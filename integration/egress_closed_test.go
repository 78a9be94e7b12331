package integration

import (
	"fmt"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/opencontainers/runtime-spec/specs-go"
	"github.com/vishvananda/netns"

	"github.com/agentrun/agentrun/internal/thread"
	"github.com/agentrun/agentrun/tests/rig"
)

func TestEgressIsClosedByDefaultAndFailsAtOnce(t *testing.T) {
	lab := newEgressLab(t)
	host := lab.echoHost("echo", 7)
	sealed := lab.runtime.Start(lab.connected())
	for _, address := range []string{host.IPv4, host.IPv6, "::ffff:" + host.IPv4} {
		tryEcho(sealed, "tcp", address, 7).Fails("ECONNREFUSED")
		tryEcho(sealed, "udp", address, 7).Fails("EPERM")
	}
	sealed.Exec("probe", "resolve", host.Name).Fails()
	lab.expectUnseen(host, "")
	lab.expectUnasked(host.Name)
	lab.awaitRecord(sealed, "deny connect "+hostPort(host.IPv4, 7)+" default.egress")
	lab.awaitRecord(sealed, "deny connect udp://"+hostPort(host.IPv6, 7)+" default.egress")
	lab.awaitRecord(sealed, "deny connect udp://"+rig.DNSAddress+":53 default.egress: a DNS query")

	control := lab.control()
	for _, address := range []string{host.IPv4, host.IPv6, host.Name} {
		echoes(control, "tcp", address, 7)
		echoes(control, "udp", address, 7)
	}
}

func TestEgressLeavesLoopbackAndInboundConnectionsWorking(t *testing.T) {
	lab := newEgressLab(t)
	for _, network := range []string{"mode: enforce", allowing(lab.Name("any")), "uplink: host\n  mode: learn"} {
		link := lab.Namespace()
		servers := lab.bundle("sh", "-c", "probe listen tcp :8080 & probe listen udp :8080").Join(specs.NetworkNamespace, link.Path)
		c := lab.runtime.WithPolicy(networkPolicy(network)).Start(servers)
		c.Await("listening\nlistening")
		for _, address := range []string{link.IPv4, link.IPv6} {
			for _, transport := range []string{"tcp", "udp"} {
				rig.Do(t, rig.Probe(), "dial", transport, hostPort(address, 8080), "in").Prints("in")
			}
			rig.Do(t, rig.Probe(), "dial", "tcp", hostPort(address, 8081)).Fails("ECONNREFUSED")
		}
		for _, address := range []string{"127.0.0.1", "::1", link.IPv4, link.IPv6} {
			echoes(c, "tcp", address, 8080)
		}
	}
}

func TestEgressIsClosedOnANetworkThatAppearsAfterCreate(t *testing.T) {
	lab := newEgressLab(t)
	host := lab.echoHost("echo", 7)
	attempt := func(runtime *rig.Runtime, address string) *rig.Container {
		c := runtime.Create(lab.bundle("probe", "dial", "tcp", hostPort(address, 7), "\x01late"))
		lab.Connect(fmt.Sprintf("/proc/%d/ns/net", c.State().Pid))
		c.Do("start").OK()
		return c
	}
	attempt(lab.runtime, host.IPv4).Await("ECONNREFUSED")
	attempt(lab.runtime, host.IPv6).Await("ECONNREFUSED")
	lab.expectUnseen(host, "")
	attempt(lab.runtime.Compat(), host.IPv4).Await("late")
	attempt(lab.runtime.WithPolicy(networkPolicy(allowing(host.Name+":7"))), host.Name).Await("late")
}

func TestEgressIsNotOpenedByAForgedInboundPacket(t *testing.T) {
	lab := newEgressLab(t)
	host := lab.echoHost("peer", 7)
	attempt := func(runtime *rig.Runtime, message string) rig.Result {
		link := lab.Namespace()
		return runtime.Run(lab.bundle("probe", "forge-reply", hostPort(link.IPv6, 4000), hostPort(host.IPv6, 7), message).Join(specs.NetworkNamespace, link.Path))
	}
	attempt(lab.runtime, "sealed").Fails("forged", "EPERM")
	attempt(lab.runtime.Compat(), "control").OK()
	rig.Eventually(t, "the control's packet", func() bool { return len(host.Seen("udp")) > 0 })
	if seen := host.Seen("udp"); len(seen) != 1 || !strings.HasSuffix(seen[0], "control") {
		t.Errorf("the peer saw %q", seen)
	}
}

func TestEgressEndsAConnectionMadeBeforeSealing(t *testing.T) {
	lab := newEgressLab(t)
	host, link := lab.Host(lab.Name("peer")), lab.Namespace()
	accepted := make(chan net.Conn, 1)
	host.TCP(7, func(conn net.Conn) {
		accepted <- conn
		<-t.Context().Done()
	})
	var inside net.Conn
	rig.Must(t, thread.Disposable(func() error {
		namespace, err := netns.GetFromPath(link.Path)
		if err != nil {
			return err
		}
		defer namespace.Close()
		if err = netns.Set(namespace); err == nil {
			inside, err = net.Dial("tcp", hostPort(host.IPv4, 7))
		}
		return err
	}))
	defer inside.Close()
	outside := <-accepted

	lab.runtime.Start(lab.bundle().Join(specs.NetworkNamespace, link.Path))
	// With the peer speaking first, conntrack takes the connection for an inbound one.
	_, err := outside.Write([]byte("go on"))
	rig.Must(t, err)
	rig.Eventually(t, "a reset", func() bool {
		_, err := inside.Write([]byte("leak"))
		return err != nil
	})
	rig.Must(t, outside.SetReadDeadline(time.Now().Add(100*time.Millisecond)))
	if n, err := outside.Read(make([]byte, 16)); !os.IsTimeout(err) {
		t.Errorf("the peer read %d bytes, with error %v", n, err)
	}
}

// Covers: network.allow network.deny
func TestEgressByAddressIsDecidedWithNoHelperProcess(t *testing.T) {
	lab := newEgressLab(t)
	host, other := lab.echoHost("a", 7, 8000, 8001, 8002, 123, 124), lab.echoHost("b", 7, 8000)
	c := lab.start(
		allowing("198.51.100.0/24:8000-8001", host.IPv6, "udp://"+host.IPv4+":123"),
		fmt.Sprintf("deny: [%s, %q]", other.IPv4, hostPort(host.IPv6, 8002)))

	echoes(c, "tcp", host.IPv4, 8000)
	echoes(c, "tcp", host.IPv4, 8001)
	echoes(c, "tcp", host.IPv6, 7)
	echoes(c, "udp", host.IPv4, 123)
	tryEcho(c, "tcp", host.IPv4, 8002).Fails("ECONNREFUSED")
	tryEcho(c, "tcp", host.IPv4, 123).Fails("ECONNREFUSED")
	tryEcho(c, "tcp", host.IPv6, 8002).Fails("ECONNREFUSED")
	tryEcho(c, "tcp", other.IPv4, 8000).Fails("ECONNREFUSED")
	tryEcho(c, "udp", host.IPv4, 124).Fails("EPERM")
	tryEcho(c, "udp", host.IPv6, 7).Fails("EPERM")

	lab.expectUnseen(other, "")
	if seen := host.Seen(""); len(seen) != 4 {
		t.Errorf("the host saw %q", seen)
	}
	lab.awaitRecord(c, "allow connect "+hostPort(host.IPv4, 8000)+" network.allow: 198.51.100.0/24:8000-8001")
	lab.awaitRecord(c, "deny connect "+hostPort(other.IPv4, 8000)+" network.deny: "+other.IPv4)
	if gate, supervisor := rig.GateOf(t, c.State().Pid); gate+supervisor != 0 {
		t.Errorf("processes %d and %d were started for it", gate, supervisor)
	}
}
