package libsandbox

import (
	"errors"
	"fmt"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/agentrun/agentrun/policy"
)

// pod is a container's place in a Kubernetes pod, as containerd describes it.
type pod struct {
	UID       string `json:"uid,omitempty"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name,omitempty"`
	// SandboxID is the ID of the pod's pause container.
	SandboxID string `json:"sandbox_id,omitempty"`
	// Pause is set for the pause container itself.
	Pause bool `json:"pause,omitempty"`

	// joinsPause is set once the container is known to share its namespaces
	// with a live pause container of ours.
	joinsPause *Sandbox
}

// podOf returns nil for a container that isn't in a pod.
func podOf(spec *specs.Spec) *pod {
	const prefix = "io.kubernetes.cri."
	kind, inPod := spec.Annotations[prefix+"container-type"]
	if !inPod {
		return nil
	}
	return &pod{
		UID:       spec.Annotations[prefix+"sandbox-uid"],
		Namespace: spec.Annotations[prefix+"sandbox-namespace"],
		Name:      spec.Annotations[prefix+"sandbox-name"],
		SandboxID: spec.Annotations[prefix+"sandbox-id"],
		Pause:     kind == "sandbox",
	}
}

func (p *pod) isPause() bool { return p != nil && p.Pause }

// policyOfPod returns the policy that the container's pod already runs under,
// or nil if the container isn't joining one. A pod resolves its policy once,
// so that editing the file never leaves its containers with different rules.
func (r *Runtime) policyOfPod(plan *Plan) (*policy.Policy, error) {
	if plan.pod == nil || plan.pod.Pause || validateID(plan.pod.SandboxID) != nil {
		return nil, nil
	}
	pause, err := r.Load(plan.pod.SandboxID)
	if errors.Is(err, ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("load the pod's pause container: %w", err)
	}
	// An annotation is only a claim. Without these checks, naming a pod would
	// be enough to take its policy, and with it its credentials.
	switch owner := pause.record.Pod; {
	case !owner.isPause() || owner.UID != plan.pod.UID || owner.Namespace != plan.pod.Namespace:
		return nil, fmt.Errorf("container %s is not the pause container of this pod", pause.ID())
	case pause.record.Pinned != r.Policy:
		return nil, fmt.Errorf("the pod runs under policy %q, which this runtime doesn't pin", pause.Policy().Name)
	case !pause.Policy().Hardened():
		return pause.Policy(), nil
	}
	if err := pause.requireSealed(); err != nil {
		return nil, err
	}
	if !pause.sharesNamespace(specs.NetworkNamespace, plan.Spec) {
		return nil, fmt.Errorf("the container doesn't join the network of its pod's pause container %s", pause.ID())
	}
	plan.pod.joinsPause = pause
	return pause.Policy(), nil
}
