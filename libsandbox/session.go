package libsandbox

import "github.com/agentrun/agentrun/internal/reexec"

type sessionControl struct{ idle }

func (sessionControl) plan(p *Plan) error {
	if len(p.Policy.Filesystem.Overlay)+len(p.Policy.Filesystem.Copy) > 0 || p.request.Session != "" || p.request.Resume {
		return p.Policy.Refuse("a session", "this build can't enforce it yet")
	}
	return nil
}

func sessionRoles() reexec.Roles { return nil }
