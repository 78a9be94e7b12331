package integration

import (
	"crypto/ed25519"
	"io"
	"net"
	"strconv"
	"testing"

	"golang.org/x/crypto/ssh"

	"github.com/agentrun/agentrun/tests/rig"
)

// echoOverSSH admits anyone, and answers any command with its own input.
func echoOverSSH(t *testing.T) func(net.Conn) {
	_, key, err := ed25519.GenerateKey(nil)
	rig.Must(t, err)
	signer, err := ssh.NewSignerFromKey(key)
	rig.Must(t, err)
	config := &ssh.ServerConfig{NoClientAuth: true}
	config.AddHostKey(signer)
	return func(conn net.Conn) {
		_, channels, global, err := ssh.NewServerConn(conn, config)
		if err != nil {
			return
		}
		go ssh.DiscardRequests(global)
		for offered := range channels {
			session, requests, err := offered.Accept()
			if err != nil {
				return
			}
			// The client reports any failure from here on.
			for request := range requests {
				if _ = request.Reply(true, nil); request.Type == "exec" {
					_, _ = io.Copy(session, session)
					_, _ = session.SendRequest("exit-status", false, make([]byte, 4))
					_ = session.Close()
				}
			}
		}
	}
}

func TestEgressCarriesOpenSSHByName(t *testing.T) {
	lab := newEgressLab(t)
	rig.Require(t, "ssh", "nsenter")
	host := lab.Host(lab.Name("git"))
	for _, port := range []int{22, 443, 2222} {
		host.TCP(port, echoOverSSH(t))
	}
	c := lab.start(allowing(host.Name, host.Name+":22"))
	// The rules are the namespace's, so they hold for this machine's client too.
	login := func(port string) rig.Result {
		const client = `echo hello | nsenter --target "$0" --net ssh -F none -o BatchMode=yes -o LogLevel=error \
			-o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null -o PubkeyAuthentication=no -p "$1" "$2" cat`
		return rig.Do(t, "sh", "-c", client, strconv.Itoa(c.State().Pid), port, host.Name)
	}
	login("22").Prints("hello")
	login("443").Prints("hello")
	login("2222").Fails()
	lab.expectUnseen(host, "tcp "+hostPort(host.IPv4, 2222))
	lab.awaitRecord(c, "allow connect "+host.Name+":22 ")
	lab.awaitRecord(c, "deny connect "+host.Name+":2222 ")
}
