package libsandbox

import (
	"github.com/moby/sys/userns"
	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/agentrun/agentrun/mounts"
)

// host is what planning needs to know of this machine, gathered beforehand so
// that planning itself is pure.
type host struct {
	mounts   *mounts.Host
	cgroups  cgroupSupport
	appArmor appArmorSupport
	// joined describes each namespace that the spec names by path.
	joined map[specs.LinuxNamespaceType]joinedNamespace
	// table is the runtime's mount table, if the policy has a session.
	table hostMounts
	// inUserNamespace is set when the runtime itself runs in one.
	inUserNamespace bool
}

func (r *Runtime) observeHost(plan *Plan) (*host, error) {
	facts := &host{inUserNamespace: userns.RunningInUserNS()}
	if !plan.Policy.Hardened() {
		return facts, nil
	}
	facts.appArmor = observeAppArmor(plan.Policy)
	var err error
	if facts.joined, err = r.observeNamespaces(plan); err != nil {
		return nil, err
	}
	if facts.cgroups, err = r.observeCgroups(plan); err != nil {
		return nil, err
	}
	if facts.table, err = observeHostMounts(plan.Policy); err != nil {
		return nil, err
	}
	facts.mounts, err = mounts.Observe(plan.Policy, plan.Spec, mounts.Places{
		Bundle: plan.request.Bundle,
		Own:    []string{r.Root, r.RunDir, r.DataDir, r.PolicyDir},
	})
	return facts, err
}
