package stress

import (
	"fmt"
	"testing"

	"github.com/agentrun/agentrun/tests/rig"
)

// At full size, the silence outlasts each of the gate's limits on an opening.
func TestLoadOfSilenceLeavesConnectionsOpen(t *testing.T) {
	internet := rig.NewInternet(t)
	host := internet.Host(internet.Name("quiet"))
	host.Echo(7)
	host.Echo(443)
	policy := fmt.Sprintf(`{version: 1, network: {uplink: host, allow: ["%[1]s:7", %[1]s]}}`, host.Name)
	// Each client has a port and an opening: a known one, an unknown one, and none.
	script := fmt.Sprintf(`
idle() { { printf "$2"; sleep %d; echo "heard on $1"; } | nc %s $1 | grep -ao 'heard on .*'; }
idle 443 'SSH-2.0-test\r\n' >/tmp/1 &
idle 7 '\001' >/tmp/2 &
idle 7 '' >/tmp/3 &
wait; cat /tmp/1 /tmp/2 /tmp/3`, sized(1, 75), host.Name)
	rig.NewRuntime(t).WithPolicy(policy).Run(rig.ShellBundle(t, script)).Prints("heard on 443\nheard on 7\nheard on 7")
}
