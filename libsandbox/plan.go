package libsandbox

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/agentrun/agentrun/mounts"
	"github.com/agentrun/agentrun/policy"
	"github.com/agentrun/agentrun/seccomp"
)

// Request asks for a sandbox.
type Request struct {
	ID string
	// Bundle is the folder that holds config.json.
	Bundle string

	NoPivot      bool
	NoNewKeyring bool
	// Session names the session, and Resume continues one that exists. The
	// spec's annotations can say the same.
	Session string
	Resume  bool
}

// Plan is everything that a policy does to one container.
type Plan struct {
	Policy *policy.Policy
	// Spec is the caller's spec as the policy rewrote it.
	Spec *specs.Spec

	request Request
	pod     *pod
	host    *host
	changes []policy.Change
	// restoreImage is the folder of the checkpoint that is being restored, if one is.
	restoreImage string

	syscalls *seccomp.Rules
	paths    *mounts.Rules
}

// Plan reads the request's bundle, chooses its policy and looks at the host.
// It changes nothing. If the policy refuses the request, the error is a
// [*policy.Refusal].
func (r *Runtime) Plan(request Request) (*Plan, error) {
	if err := validateID(request.ID); err != nil {
		return nil, err
	}
	bundle, err := filepath.Abs(request.Bundle)
	if err == nil {
		request.Bundle, err = filepath.EvalSymlinks(bundle)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("bundle %s not found", bundle)
	} else if err != nil {
		return nil, err
	}
	spec, err := ReadSpec(request.Bundle)
	if err != nil {
		return nil, err
	}
	if err := resolveRoot(spec, request.Bundle); err != nil {
		return nil, err
	}
	plan := &Plan{Spec: spec, request: request, pod: podOf(spec)}
	if plan.Policy, err = r.choosePolicy(plan); err != nil {
		return nil, err
	}
	if plan.host, err = r.observeHost(plan); err != nil {
		return nil, err
	}
	return plan, plan.apply()
}

// apply is the pure part of planning: the same policy, spec and host always
// give the same plan.
func (p *Plan) apply() error {
	if p.Spec.Linux == nil && p.Policy.Hardened() {
		p.Spec.Linux = new(specs.Linux)
	}
	for _, control := range controlsOf(p.Policy.Hardened()) {
		if err := control.plan(p); err != nil {
			return err
		}
	}
	return nil
}

func (p *Plan) note(changes ...policy.Change) {
	p.changes = append(p.changes, changes...)
}

// Explain lists what the plan would change and why. It expands the path rules
// over the bundle's files as they are now.
func (p *Plan) Explain() ([]policy.Change, error) {
	if !p.Policy.Hardened() {
		return nil, nil
	}
	preview, err := p.paths.Preview(p.Spec)
	if err != nil {
		return nil, err
	}
	return slices.Concat(p.changes, preview.Changes), nil
}

func (r *Runtime) choosePolicy(plan *Plan) (*policy.Policy, error) {
	if live, err := r.policyOfPod(plan); live != nil || err != nil {
		return live, err
	}
	library := policy.Library{Dir: r.PolicyDir}
	chosen, err := library.Select(policy.Request{Pinned: r.Policy, Annotations: plan.Spec.Annotations})
	if program := filepath.Base(os.Args[0]); err != nil && program == "agentrun-"+r.Policy {
		err = fmt.Errorf("%w (the program's name, %s, pins the policy)", err, program)
	}
	return chosen, err
}
