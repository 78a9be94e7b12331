package supervisor

import (
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"testing"

	"github.com/agentrun/agentrun/policy"
)

func TestTheGateAsksNoServerThatTheSandboxCouldRun(t *testing.T) {
	enginesFile := filepath.Join(t.TempDir(), "resolv.conf")
	const content = "search team.test\nnameserver 127.0.0.53\nnameserver ::1\nnameserver 0.0.0.0\nnameserver 127.0.0.11\nnameserver 192.0.2.1\n"
	if err := os.WriteFile(enginesFile, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	for want, network := range map[string]policy.Network{
		"{[127.0.0.11:53 192.0.2.1:53] [team.test]}": {Uplink: policy.UplinkContainer},
		"{[192.0.2.1:53] [team.test]}":               {Uplink: policy.UplinkHost},
		"{[192.0.2.2:5353] [team.test]}":             {DNS: []netip.AddrPort{netip.MustParseAddrPort("192.0.2.2:5353")}},
	} {
		if got := fmt.Sprint(resolvers(network, enginesFile)); got != want {
			t.Errorf("%+v: got %s, want %s", network, got, want)
		}
	}
}
