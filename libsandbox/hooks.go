package libsandbox

import (
	"path/filepath"
	"slices"

	"github.com/opencontainers/runtime-spec/specs-go"
)

// hookControl refuses createContainer hooks that the policy doesn't list. They
// run with full privilege among the image's files, which can subvert them
// (CVE-2025-23266). The other hooks run on the host, or already confined.
type hookControl struct{ idle }

func (hookControl) plan(p *Plan) error {
	for _, hook := range createContainerHooks(p.Spec) {
		if !slices.Contains(p.Policy.Process.Hooks, filepath.Clean(hook.Path)) {
			return p.Policy.RefuseUnlisted("the createContainer hook "+hook.Path, "process.hooks")
		}
	}
	return nil
}

func createContainerHooks(spec *specs.Spec) []specs.Hook {
	if spec.Hooks == nil {
		return nil
	}
	return spec.Hooks.CreateContainer
}
