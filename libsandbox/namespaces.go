package libsandbox

import (
	"fmt"
	"slices"

	"github.com/opencontainers/runtime-spec/specs-go"
)

// namespaceControl refuses a container that isn't set apart from the host.
type namespaceControl struct{ idle }

var requiredNamespaces = []specs.LinuxNamespaceType{
	specs.MountNamespace, specs.PIDNamespace, specs.IPCNamespace, specs.UTSNamespace, specs.NetworkNamespace,
}

func (namespaceControl) plan(p *Plan) error {
	if isPrivileged(p.Spec) {
		return p.Policy.RefuseOutright("a privileged container")
	}
	if p.request.NoPivot {
		// Without pivot_root, the host's mounts stay in the container's namespace.
		return p.Policy.RefuseOutright("--no-pivot")
	}
	// Last to first, so that a host-network pod hears about its network rather
	// than the UTS namespace that comes with it.
	for _, kind := range slices.Backward(requiredNamespaces) {
		if err := checkNamespace(p, kind); err != nil {
			return err
		}
	}
	return nil
}

func checkNamespace(p *Plan, kind specs.LinuxNamespaceType) error {
	path, listed := namespacePath(p.Spec, kind)
	joined := p.host.joined[kind]
	switch {
	case listed && path == "":
		return nil
	case kind == specs.MountNamespace:
		return p.Policy.RefuseOutright("a mount namespace that isn't the container's own")
	case !listed || joined.isHosts:
		if slices.Contains(p.Policy.Process.HostNamespaces, string(kind)) {
			return nil
		}
		return p.Policy.RefuseUnlisted(fmt.Sprintf("the host's %s namespace", kind), "process.host_namespaces")
	case joined.stranger != "":
		return p.Policy.RefuseOutright(fmt.Sprintf("the %s namespace %s, which holds %s", kind, path, joined.stranger))
	case joined.otherPolicy != "":
		return p.Policy.Refuse(
			fmt.Sprintf("the %s namespace %s, which holds %s", kind, path, joined.otherPolicy),
			"containers that share a namespace need the same policy")
	}
	return nil
}

func namespacePath(spec *specs.Spec, kind specs.LinuxNamespaceType) (path string, listed bool) {
	if spec.Linux == nil {
		return "", false
	}
	for _, namespace := range spec.Linux.Namespaces {
		if namespace.Type == kind {
			return namespace.Path, true
		}
	}
	return "", false
}

// isPrivileged recognises --privileged, which has no marker of its own.
func isPrivileged(spec *specs.Spec) bool {
	capabilities := spec.Process.Capabilities
	if capabilities == nil || len(spec.Linux.MaskedPaths) > 0 {
		return false
	}
	for _, name := range []string{"CAP_SYS_ADMIN", "CAP_SYS_MODULE", "CAP_SYS_RAWIO", "CAP_SYS_BOOT"} {
		if !slices.Contains(capabilities.Bounding, name) {
			return false
		}
	}
	return true
}
