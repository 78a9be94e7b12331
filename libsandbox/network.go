package libsandbox

import "github.com/agentrun/agentrun/internal/reexec"

type networkControl struct{ idle }

func (networkControl) plan(p *Plan) error {
	if len(p.Policy.Network.Allow)+len(p.Policy.Network.Deny) > 0 || p.Policy.Network.Mode == "learn" {
		return p.Policy.Refuse("its network section", "this build can't enforce it yet")
	}
	return nil
}

func networkRoles() reexec.Roles { return nil }
