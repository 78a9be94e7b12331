package integration

import (
	"strings"
	"testing"

	"github.com/agentrun/agentrun/tests/rig"
)

// startEchoContainer returns once the container answers on TCP port 7.
func startEchoContainer(t *testing.T, d *rig.Docker, flags ...string) string {
	t.Helper()
	id := d.Start(append(flags, rig.Busybox, "probe", "listen", "tcp", ":7")...)
	rig.Eventually(t, "the server to listen", func() bool { return strings.Contains(d.Do("logs", id).OK(), "listening") })
	return id
}

func TestDockerPublishedPortAnswers(t *testing.T) {
	t.Parallel()
	d := rig.NewDocker(t)
	id := startEchoContainer(t, d, "--publish", "127.0.0.1::7")
	rig.Do(t, rig.Probe(), "dial", "tcp", d.Do("port", id, "7").OK(), "hello").Prints("hello")
}

func TestDockerUserDefinedNetworkLetsConnectionsInButNotOut(t *testing.T) {
	t.Parallel()
	d := rig.NewDocker(t)
	network := d.Network()
	sandbox := startEchoContainer(t, d, "--network", network, "--network-alias", "sandbox")
	plain := startEchoContainer(t, d.Compat(), "--network", network)
	address := d.Do("inspect", "--format", "{{range .NetworkSettings.Networks}}{{.IPAddress}}{{end}}", plain).OK() + ":7"

	d.Do("exec", plain, "probe", "dial", "tcp", "sandbox:7", "hello").Prints("hello")
	d.Do("exec", sandbox, "probe", "dial", "tcp", "127.0.0.1:7", "hello").Prints("hello")
	d.Compat().Run("--network", network, rig.Busybox, "probe", "dial", "tcp", address, "hello").Prints("hello")
	if denied := d.Do("exec", sandbox, "probe", "dial", "tcp", address, "hello").Exits(1); strings.Contains(denied.Stdout, "timeout") {
		t.Errorf("a denied connection must fail at once: %s", denied)
	}
}
