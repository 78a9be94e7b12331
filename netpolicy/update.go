package netpolicy

import (
	"errors"

	"github.com/agentrun/agentrun/audit"
	"github.com/agentrun/agentrun/policy"
)

// Update swaps the rules of a container's network namespace, with no moment
// under neither, and starts a gate if one is needed and none is running. It calls
// save for each container there, since their policy has changed too.
func Update(stateDir string, next *policy.Policy, save func(stateDir string) error) error {
	if err := Check(next); err != nil {
		return err
	}
	outcome := errors.New("the container shares the host's network, which has no rules to update")
	err := visit(stateDir, func(f *folder, t *ticket, r *record) error {
		if r == nil {
			return errors.New("the container's network is not sealed")
		}
		if err := checkSwap(r.Policy, next); err != nil {
			return err
		}
		if !isOpen(next) {
			if err := f.swap(t, r, next); err != nil {
				return err
			}
		}
		outcome = nil
		for _, m := range r.Members {
			outcome = errors.Join(outcome, save(m.StateDir))
		}
		return nil
	})
	if err != nil {
		return err
	}
	return outcome
}

func (f *folder) swap(t *ticket, r *record, next *policy.Policy) error {
	namespace := f.reach(t, r.Members)
	if namespace == nil {
		return errors.New("container not running")
	}
	defer namespace.Close()
	// The tallies so far are explained by the old rules. A log that can't be
	// written is no reason to keep those rules, and is reported below.
	_ = f.collect(r, namespace, true)
	r.Policy = next
	if err := new(Seal).enforce(f, r, namespace, true); err != nil {
		return err
	}
	if err := f.write(r); err != nil {
		return err
	}
	return audit.Append(r.DataDir, policyRecord(r.Origin, next, "updated"))
}

// checkSwap refuses a policy that differs in more than what a running
// namespace can change.
func checkSwap(current, next *policy.Policy) error {
	const remedy = "policy update changes only the network's rules, so start a new container"
	switch {
	case isOpen(current) != isOpen(next):
		return next.Refuse("a change to or from network.mode: open", remedy)
	case current.Network.Uplink != next.Network.Uplink:
		return next.Refuse("a change to network.uplink", remedy)
	}
	sections := []struct {
		name string
		copy func(to *policy.Policy)
	}{
		{"hardening", func(to *policy.Policy) { to.Hardening = next.Hardening }},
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
			return next.Refuse("a change to "+section.name, remedy)
		}
	}
	return nil
}
