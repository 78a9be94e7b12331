package rig

import (
	"encoding/json"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/opencontainers/runtime-spec/specs-go"
)

// UserBundle is a bundle of the ordinary user's, as `spec --rootless` writes it.
type UserBundle struct {
	*Bundle
	ID string
	// Wrapper is a command that agentrun runs under.
	Wrapper []string
}

// NewUserBundle returns a busybox bundle that runs a script. Its container is deleted when the test ends.
func NewUserBundle(t testing.TB, script string) *UserBundle {
	t.Helper()
	b := &UserBundle{Bundle: NewBundle(t)}
	b.ID = "user-" + filepath.Base(b.Dir)
	b.Agentrun("spec", "--rootless", "--bundle", GiveToUser(t, b.Dir)).OK()
	b.Spec = new(specs.Spec)
	Must(t, json.Unmarshal([]byte(ReadFile(t, b.Dir+"/config.json")), b.Spec))
	b.Spec.Process.Terminal, b.Spec.Process.Args = false, []string{"sh", "-c", script}
	t.Cleanup(func() { b.Agentrun("delete", "--force", b.ID).OK() })
	return b
}

// Agentrun runs any command line as the user.
func (b *UserBundle) Agentrun(args ...string) Result {
	b.t.Helper()
	line := slices.Concat(b.Wrapper, []string{UserBinary(b.t)}, args)
	return DoAsUser(b.t, line[0], line[1:]...)
}

// Run runs it under a policy, given that policy's name or its fields.
func (b *UserBundle) Run(policy string, flags ...string) Result {
	b.t.Helper()
	if strings.Contains(policy, ":") {
		policy = InstallUserPolicy(b.t, "version: 1\n"+policy)
	}
	config, err := json.Marshal(b.Spec) // Save would add a cgroup.
	Must(b.t, err)
	WriteFile(b.t, b.Dir+"/config.json", string(config))
	return b.Agentrun(append([]string{"--policy", policy, "run", "--bundle", b.Dir, b.ID}, flags...)...)
}

// Workspace mounts a new folder of the user's at /workspace, and returns its path.
func (b *UserBundle) Workspace(files map[string]string) string {
	dir := GiveToUser(b.t, Tree(b.t, files))
	b.Bind(dir, "/workspace")
	return dir
}
