package libsandbox

type appArmorControl struct{ idle }

func (appArmorControl) plan(p *Plan) error {
	if p.Policy.Process.AppArmor == "required" {
		return p.Policy.Refuse("process.apparmor: required", "this build can't enforce it yet")
	}
	return nil
}
