package integration

import (
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/agentrun/agentrun/tests/rig"
)

// policyV1 begins every policy file.
const policyV1 = "version: 1\n"

// policyPair is two running containers that are alike but for their policies.
type policyPair struct {
	t              *testing.T
	ruled, control *rig.Container
}

// startPolicyPair starts one bundle under the rules, and another under default.
func startPolicyPair(t *testing.T, rules string, bundle func() *rig.Bundle) policyPair {
	t.Helper()
	rt := rig.NewRuntime(t)
	return policyPair{t, rt.WithPolicy(policyV1 + rules).Start(bundle()), rt.Start(bundle())}
}

// denies checks that each script fails under the rules, and works without them.
func (p policyPair) denies(scripts ...string) {
	p.t.Helper()
	for _, script := range scripts {
		if got := p.ruled.Shell(script); got.Code == 0 {
			p.t.Errorf("the policy let this through: %s", got)
		}
		if got := p.control.Shell(script); got.Code != 0 {
			p.t.Errorf("this fails even without the policy: %s", got)
		}
	}
}

// lifts checks that each script works under the rules, and fails without them.
func (p policyPair) lifts(scripts ...string) {
	p.t.Helper()
	policyPair{p.t, p.control, p.ruled}.denies(scripts...)
}

// permits checks that each script works under the rules.
func (p policyPair) permits(scripts ...string) {
	p.t.Helper()
	for _, script := range scripts {
		if got := p.ruled.Shell(script); got.Code != 0 {
			p.t.Errorf("the policy stopped this: %s", got)
		}
	}
}

// withWorkspace returns a maker of bundles, each with its own copy of files at /workspace.
func withWorkspace(t *testing.T, files map[string]string) func() *rig.Bundle {
	t.Helper()
	return func() *rig.Bundle { return rig.NewBundle(t).Bind(rig.Tree(t, files), "/workspace") }
}

// pathsUnder lists all that is in a folder.
func pathsUnder(t *testing.T, dir string) []string {
	t.Helper()
	var paths []string
	rig.Must(t, fs.WalkDir(os.DirFS(dir), ".", func(path string, _ fs.DirEntry, err error) error {
		paths = append(paths, filepath.Clean(path))
		return err
	}))
	return paths
}
