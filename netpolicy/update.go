package netpolicy

import (
	"errors"
	"fmt"

	"github.com/agentrun/agentrun/audit"
	"github.com/agentrun/agentrun/policy"
)

// Update swaps the rules of a container's network namespace, with no moment
// under neither, and starts a gate if one is needed and none is running.
//
// The policy changes for every container there. First, consult is called for
// each: it may object, and returns a function that saves the change afterwards.
func Update(stateDir string, next *policy.Policy, consult func(stateDir string) (save func() error, err error)) error {
	if isOpen(next) {
		return next.Refuse("a change to network.mode: open", startAnother)
	}
	if err := Check(next); err != nil {
		return err
	}
	sealed := false
	err := visit(stateDir, func(f *folder, t *ticket, r *record) error {
		if sealed = r != nil && !isOpen(r.Policy); !sealed {
			return nil
		}
		if err := checkSwap(r.Policy, next); err != nil {
			return err
		}
		r.dropMembers("")
		saves := make([]func() error, len(r.Members))
		for i, m := range r.Members {
			var err error
			if saves[i], err = consult(m.StateDir); err != nil {
				return err
			}
		}
		if err := f.swap(t, r, next); err != nil {
			return err
		}
		var failures []error
		for _, save := range saves {
			failures = append(failures, save())
		}
		if err := audit.Append(r.DataDir, policyRecord(r.Origin, next, "updated")); err != nil {
			failures = append(failures, fmt.Errorf("the new rules are in force, but: %w", err))
		}
		return errors.Join(failures...)
	})
	if err == nil && !sealed {
		return next.Refuse("a container whose network is open", startAnother)
	}
	return err
}

const startAnother = "policy update changes only the rules of a filtered network, so start a new container"

func (f *folder) swap(t *ticket, r *record, next *policy.Policy) error {
	namespace := f.reach(t, r.Members)
	if namespace == nil {
		return errors.New("container not running")
	}
	defer namespace.Close()
	// The tallies so far are explained by the old rules. A log that can't be
	// written is no reason to keep those rules.
	_ = f.collect(r, namespace, true)
	previous := r.Policy
	r.Policy = next
	if err := new(Seal).enforce(f, r, namespace, updating); err != nil {
		if r.Policy = previous; !NeedsGate(previous) {
			// A gate that failed to start has left its routes.
			err = errors.Join(err, new(Seal).enforce(f, r, namespace, updating))
		}
		return err
	}
	return f.write(r)
}

// checkSwap refuses a policy that differs in more than what a running
// namespace can change.
func checkSwap(current, next *policy.Policy) error {
	if current.Network.Uplink != next.Network.Uplink {
		return next.Refuse("a change to network.uplink", startAnother)
	}
	sections := []struct {
		name string
		copy func(to *policy.Policy)
	}{
		{"filesystem", func(to *policy.Policy) { to.Filesystem = next.Filesystem }},
		{"process", func(to *policy.Policy) { to.Process = next.Process }},
		{"resources", func(to *policy.Policy) { to.Resources = next.Resources }},
		{"credentials", func(to *policy.Policy) { to.Credentials = next.Credentials }},
		{"inference", func(to *policy.Policy) { to.Inference = next.Inference }},
		{"session", func(to *policy.Policy) { to.Session = next.Session }},
		{"kubernetes_namespaces", func(to *policy.Policy) { to.KubernetesNamespaces = next.KubernetesNamespaces }},
	}
	for _, section := range sections {
		changed := *current
		if section.copy(&changed); changed.Digest() != current.Digest() {
			return next.Refuse("a change to "+section.name, startAnother)
		}
	}
	return nil
}
