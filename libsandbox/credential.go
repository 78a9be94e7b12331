package libsandbox

import "github.com/agentrun/agentrun/internal/reexec"

type credentialControl struct{ idle }

func (credentialControl) plan(p *Plan) error {
	if len(p.Policy.Credentials)+len(p.Policy.Inference) > 0 {
		return p.Policy.Refuse("its credentials and inference sections", "this build can't enforce it yet")
	}
	return nil
}

func credentialRoles() reexec.Roles { return nil }
