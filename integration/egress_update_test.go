package integration

import (
	"io"
	"net"
	"strings"
	"testing"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/agentrun/agentrun/tests/rig"
)

// holdOpen makes an idle connection from a container to an echo server.
func holdOpen(t *testing.T, runtime *rig.Runtime, c *rig.Container, address string) *rig.Process {
	t.Helper()
	held := rig.Spawn(t, runtime.Command("exec", c.ID, "probe", "hold", address))
	held.Await("open")
	return held
}

func expectStillOpen(t *testing.T, held *rig.Process) {
	t.Helper()
	if state := rig.ProcessStatus(held.Cmd.Process.Pid, "State"); held.Stdout() != "open\n" || state == "" || state[0] == 'Z' {
		t.Errorf("the connection ended: %s", held.Stdout())
	}
}

func TestEgressUpdateClosesJustTheConnectionsNowDenied(t *testing.T) {
	lab := newEgressLab(t)
	kept, dropped, added := lab.echoHost("kept", 7), lab.Host(lab.Name("dropped")), lab.echoHost("added", 7)
	ended := make(chan struct{}, 3)
	dropped.TCP(7, func(conn net.Conn) {
		_, _ = io.Copy(conn, conn)
		ended <- struct{}{}
	})
	ways := func(host *rig.Host) []string {
		return []string{host.Name + ":7", hostPort(host.IPv4, 7), hostPort(host.IPv6, 7)}
	}
	c := lab.start(allowing(append(ways(kept), ways(dropped)...)...))
	var staying, going []*rig.Process
	for i := range 3 {
		staying = append(staying, holdOpen(t, lab.runtime, c, ways(kept)[i]))
		going = append(going, holdOpen(t, lab.runtime, c, ways(dropped)[i]))
	}
	tryEcho(c, "tcp", added.Name, 7).Fails("no such host")

	lab.update(c, allowing(append(ways(kept), added.Name+":7")...)).OK()
	for _, held := range going {
		held.Wait().Fails("ECONN")
	}
	rig.Eventually(t, "the server to see each connection end", func() bool { return len(ended) == 3 })
	for _, held := range staying {
		expectStillOpen(t, held)
	}
	echoes(c, "tcp", added.Name, 7)
	tryEcho(c, "tcp", dropped.Name, 7).Fails("no such host")
	lab.awaitRecord(c, "deny connect "+dropped.Name+":7 default.egress: closed by a policy update")
}

func TestEgressUpdateHasNoOpenMoment(t *testing.T) {
	lab := newEgressLab(t)
	never, named := lab.echoHost("never", 1, 2, 3, 4), lab.echoHost("named", 7)
	c := lab.runtime.Start(lab.connected())
	const ports = "4"
	sprayer := rig.Spawn(t, lab.runtime.Command("exec", c.ID, "probe", "spray", never.IPv4, ports, "/tmp/stop"))
	for range 3 {
		lab.update(c, allowing(named.Name+":7")).OK()
		echoes(c, "tcp", named.Name, 7)
		lab.update(c, allowing(hostPort(named.IPv4, 7))).OK()
		echoes(c, "tcp", named.IPv4, 7)
		if gate, supervisor := rig.GateOf(t, c.State().Pid); gate+supervisor != 0 {
			t.Errorf("processes %d and %d outlived the need for them", gate, supervisor)
		}
		lab.update(c, "mode: enforce").OK()
	}
	c.Exec("touch", "/tmp/stop").OK()
	if refused := sprayer.Wait().OK(); len(refused) < 3 {
		t.Errorf("only %s packets were tried", refused)
	}
	lab.expectUnseen(never, "")
}

func TestEgressStillFailsAtOnceWhenAnUpdateLeavesNoGate(t *testing.T) {
	lab := newEgressLab(t)
	host := lab.echoHost("echo", 7)
	c := lab.start(allowing(host.Name + ":7"))
	remembered := strings.Fields(c.Exec("probe", "resolve", host.Name).OK())[0]
	lab.update(c, "mode: enforce").OK()
	tryEcho(c, "tcp", remembered, 7).Fails("ECONNREFUSED")

	bare := lab.runtime.WithPolicy(networkPolicy("uplink: host", allowing(host.Name+":7"))).Start(lab.bundle())
	lab.update(bare, "uplink: host").OK()
	tryEcho(bare, "tcp", host.IPv4, 7).Fails("ENETUNREACH")
	lab.update(bare, "uplink: host", "allow: [{host: "+host.Name+", methods: [GET]}]").Fails("need a new sandbox")
	tryEcho(bare, "tcp", host.IPv4, 7).Fails("ENETUNREACH")
	lab.expectUnseen(host, "")
}

func TestEgressUpdateIsWhatExplainShows(t *testing.T) {
	lab := newEgressLab(t)
	c := lab.start(allowing(lab.Name("old")))
	lab.update(c, allowing(lab.Name("new"))).OK()
	shown := lab.runtime.Do("policy", "explain", c.ID).Says(lab.Name("new"), "CAP_NET_RAW").OK()
	if strings.Contains(shown, lab.Name("old")) {
		t.Errorf("the old entry is still shown:\n%s", shown)
	}
}

func TestEgressUpdateRefusesAnyOtherDifference(t *testing.T) {
	lab := newEgressLab(t)
	host := lab.echoHost("echo", 7)
	workspace := rig.Tree(t, map[string]string{"mine.yaml": networkPolicy(allowing(host.Name + ":7"))})
	c := lab.runtime.Start(lab.connected().Bind(workspace, "/workspace"))
	allow := allowing(host.Name + ":7")
	lab.update(c, allow+"\nprocess: {allow_syscalls: [ptrace]}").Fails("refuses a change to process")
	lab.update(c, allow, "uplink: host").Fails("network.uplink")
	lab.update(c, "mode: open").Fails("network.mode: open")
	lab.update(c, allowing("https://"+host.Name+"/")).Fails(`write "` + host.Name + `"`)
	lab.update(c, "allow: [{host: "+host.Name+", methods: [GET]}]").Fails("need a new sandbox")
	lab.runtime.Do("policy", "update", c.ID, workspace+"/mine.yaml").Fails("could edit")
	tryEcho(c, "tcp", host.Name, 7).Fails()
	lab.expectUnseen(host, "")

	lab.update(lab.control(), allow).Fails("whose network is open")
	c.Stop()
	lab.update(c, allow).Fails("not running")
}

func TestEgressIsSharedByANamespaceUntilTheLastContainerLeaves(t *testing.T) {
	lab := newEgressLab(t)
	host, later, link := lab.echoHost("echo", 7), lab.echoHost("later", 7), lab.Namespace()
	joining := func() *rig.Bundle { return lab.bundle().Join(specs.NetworkNamespace, link.Path) }
	network := func() string {
		return rig.Do(t, "nsenter", "--net="+link.Path, "sh", "-c", "nft list ruleset; ip route; ip -6 route show dev lo").OK()
	}
	rig.Require(t, "nft")
	before := network()
	runtime := lab.runtime.WithPolicy(networkPolicy(allowing(host.Name + ":7")))
	first := runtime.Start(joining())
	gate, _ := rig.GateOf(t, first.State().Pid)
	second := runtime.Start(joining())
	if shared, _ := rig.GateOf(t, second.State().Pid); gate == 0 || shared != gate {
		t.Errorf("the gates are %d and %d", gate, shared)
	}
	for _, other := range []*rig.Runtime{lab.runtime, lab.runtime.Compat(), lab.runtime.WithPolicy(networkPolicy("mode: open"))} {
		other.Run(joining()).Fails("refuses", "polic")
	}

	lab.update(second, allowing(host.Name+":7", later.Name+":7")).OK()
	echoes(first, "tcp", later.Name, 7)
	first.Do("delete", "--force").OK()
	echoes(second, "tcp", host.Name, 7)
	tryEcho(second, "tcp", host.IPv4, 7).Fails("ECONNREFUSED")
	lab.awaitRecord(second, "allow connect "+host.Name+":7")

	// A container that has stopped still has its say, and its successor gets a gate.
	second.Stop()
	lab.runtime.Run(joining()).Fails("need the same policy")
	third := lab.runtime.WithPolicy(networkPolicy(allowing(host.Name+":7", later.Name+":7"))).Start(joining())
	second.Do("delete").OK()
	echoes(third, "tcp", host.Name, 7)
	if !strings.Contains(network(), "table inet agentrun") {
		t.Error("the rules went early")
	}
	third.Do("delete", "--force").OK()
	if after := network(); after != before {
		t.Errorf("the namespace had:\n%s\nand has:\n%s", before, after)
	}
}
