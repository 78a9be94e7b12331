package rig_test

import (
	"net"
	"testing"

	"github.com/agentrun/agentrun/tests/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

func TestWorldHasOnlyLoopback(t *testing.T) {
	rig.Require(t)
	links, err := net.Interfaces()
	rig.Must(t, err)
	for _, link := range links {
		if link.Flags&net.FlagUp != 0 && link.Name != "lo" {
			t.Errorf("the world has the link %s", link.Name)
		}
	}
}
