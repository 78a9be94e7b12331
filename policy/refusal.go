package policy

import "fmt"

// Refusal is the error for a request that a policy doesn't allow.
//
// Engines pick an exit code by searching a runtime's error for phrases such as
// "permission denied" and "no such file or directory", so a refusal uses none.
type Refusal struct {
	Policy string
	// What is the thing refused, as in "CAP_SYS_ADMIN".
	What string
	// Remedy says what would allow it, as in "add it to process.capabilities".
	Remedy string
}

func (r *Refusal) Error() string {
	return fmt.Sprintf("policy %q refuses %s: %s", r.Policy, r.What, r.Remedy)
}

// Refuse returns a refusal with the given remedy.
func (p *Policy) Refuse(what, remedy string) error {
	return &Refusal{Policy: p.Name, What: what, Remedy: remedy}
}

// RefuseUnlisted returns a refusal that an entry in field would lift.
func (p *Policy) RefuseUnlisted(what, field string) error {
	return p.Refuse(what, "add it to "+field)
}

// RefuseOutright returns a refusal that no field of a hardened policy lifts.
func (p *Policy) RefuseOutright(what string) error {
	return p.Refuse(what, `no field allows it; use the "compat" policy for a trusted container`)
}
