package integration

import (
	"net/netip"
	"strconv"
	"strings"
	"testing"

	"github.com/agentrun/agentrun/tests/rig"
)

// dockerResolverPorts returns the ports on which dockerd really listens inside a container.
func dockerResolverPorts(t *testing.T, docker *rig.Docker, id string) map[string]string {
	ports := map[string]string{}
	for _, transport := range []string{"udp", "tcp"} {
		_, rest, _ := strings.Cut(docker.Do("exec", id, "cat", "/proc/net/"+transport).OK(), ": 0B00007F:")
		port, err := strconv.ParseUint(rest[:4], 16, 16)
		rig.Must(t, err)
		ports[transport] = hostPort("127.0.0.11", int(port))
	}
	return ports
}

func TestEgressUnderDockerIsClosedEvenToItsResolver(t *testing.T) {
	lab, docker := newEgressLab(t), rig.NewDocker(t)
	host, network := lab.echoHost("secret", 7), docker.Network()
	for _, name := range []string{"bridge", network} {
		docker.Run("--network", name, rig.Busybox, "probe", "dial", "tcp", host.IPv4+":7").Fails("ECONNREFUSED")
		docker.Run("--network", name, rig.Busybox, "probe", "resolve", host.Name).Fails()
	}
	askDirectly := func(docker *rig.Docker) (results []rig.Result) {
		id := docker.Start("--network", network, rig.Busybox, "sleep", "3600")
		for transport, address := range dockerResolverPorts(t, docker, id) {
			results = append(results, docker.Do("exec", id, "probe", "dns", transport, address, "A", host.Name))
		}
		return results
	}
	for _, sealed := range []*rig.Docker{docker, docker.WithPolicy(networkPolicy(allowing(lab.Name("other"))))} {
		for _, result := range askDirectly(sealed) {
			result.Fails("127.0.0.11")
		}
	}
	lab.expectUnasked(host.Name)
	lab.expectUnseen(host, "")

	docker.Compat().Run("--network", network, rig.Busybox, "probe", "dial", "tcp", host.Name+":7").Prints("ok")
}

func TestEgressUnderDockerLeavesAPublishedPortAnswering(t *testing.T) {
	lab, docker := newEgressLab(t), rig.NewDocker(t)
	for _, docker := range []*rig.Docker{docker, docker.WithPolicy(networkPolicy(allowing(lab.Name("any"))))} {
		id := docker.Start("--publish", "127.0.0.1::8080", rig.Busybox, "probe", "listen", "tcp", ":8080")
		published := netip.MustParseAddrPort(docker.Do("port", id, "8080").OK())
		rig.Eventually(t, "an answer on the published port", func() bool {
			return rig.Do(t, rig.Probe(), "dial", "tcp", published.String(), "inbound").Stdout == "inbound\n"
		})
	}
}

func TestEgressUnderDockerReachesAllowedNamesAndSiblings(t *testing.T) {
	lab, docker := newEgressLab(t), rig.NewDocker(t)
	host, denied, network := lab.echoHost("api", 7), lab.echoHost("denied", 7), docker.Network()
	lab.SetRecords(lab.Name("alias"), "CNAME "+host.Name+".")
	sibling := docker.Start("--network", network, "--network-alias", "db", "--network-alias", "cache", rig.Busybox, "probe", "listen", "tcp", ":7")
	rig.Eventually(t, "the sibling", func() bool { return docker.Do("logs", sibling).Stdout != "" })
	sealed := docker.WithPolicy(networkPolicy(allowing(lab.Name("alias")+":7", lab.Name("absent"), "db:7")))

	for _, name := range []string{"bridge", network} {
		id := sealed.Start("--network", name, rig.Busybox, "sleep", "3600")
		dial := func(host string) rig.Result {
			return docker.Do("exec", id, "probe", "dial", "tcp", host+":7", "\x01hi")
		}
		dial(lab.Name("alias")).Prints("\x01hi")
		dial(lab.Name("absent")).Fails("no such host")
		dial(denied.Name).Fails("no such host")
		dial(host.IPv4).Fails("ECONNREFUSED")
		if name == network {
			dial("db").Prints("\x01hi")
			dial("cache").Fails("no such host")
		}
		docker.Do("rm", "--force", id).OK()
		awaitEgressRecord(t, docker.Runtime, id[:12], "deny dns "+denied.Name)
		awaitEgressRecord(t, docker.Runtime, id[:12], "deny connect "+host.IPv4+":7")
	}
	lab.expectUnasked(denied.Name)
}

func TestEgressUnderDockerIsSharedWithAContainerThatJoins(t *testing.T) {
	lab, docker := newEgressLab(t), rig.NewDocker(t)
	host := lab.echoHost("api", 7)
	sealed := docker.WithPolicy(networkPolicy(allowing(host.Name + ":7")))
	id := sealed.Start(rig.Busybox, "sleep", "3600")
	job := []string{"--network", "container:" + id, rig.Busybox, "probe", "dial", "tcp", host.Name + ":7", "\x01hi"}
	sealed.Run(job...).Prints("\x01hi")
	docker.Run(job...).Fails("refuses")
	docker.Do("restart", "--time", "0", id).OK()
	docker.Do(append([]string{"exec", id}, job[3:]...)...).Prints("\x01hi")
}
