package rig

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync/atomic"
	"testing"
)

// Runtime is agentrun with folders of its own.
type Runtime struct {
	Binary                   string
	Root, DataDir, PolicyDir string

	t     testing.TB
	flags []string
	// launched lists the IDs that were given out, for the leak check.
	launched *idList
}

// NewRuntime returns a runtime for one test. When the test ends, its containers
// are deleted, and anything that they leave behind fails the test.
func NewRuntime(t testing.TB) *Runtime {
	t.Helper()
	r := newRuntime(t, TempDir(t))
	Must(t, os.Mkdir(r.PolicyDir, 0o755))
	r.flags = append([]string{"--root", r.Root}, r.folderFlags()...)
	t.Cleanup(r.cleanUp)
	return r
}

func newRuntime(t testing.TB, dir string) *Runtime {
	return &Runtime{
		Binary:    Binary(),
		Root:      filepath.Join(dir, "state"),
		DataDir:   filepath.Join(dir, "data"),
		PolicyDir: filepath.Join(dir, "policies"),
		t:         t,
		launched:  &idList{},
	}
}

func (r *Runtime) folderFlags() []string {
	return []string{"--data-dir", r.DataDir, "--policy-dir", r.PolicyDir}
}

// With returns the same runtime with more global flags.
func (r *Runtime) With(flags ...string) *Runtime {
	with := *r
	with.flags = slices.Concat(r.flags, flags)
	return &with
}

// Compat returns the same runtime pinned to compat, for a control run.
func (r *Runtime) Compat() *Runtime { return r.With("--policy", "compat") }

// WithPolicy returns the same runtime pinned to a new policy with this content.
func (r *Runtime) WithPolicy(yaml string) *Runtime {
	r.t.Helper()
	name := uniqueName("policy")
	r.WritePolicy(name, yaml)
	return r.With("--policy", name)
}

// WritePolicy puts a policy in the policy folder, and returns its path.
func (r *Runtime) WritePolicy(name, yaml string) string {
	r.t.Helper()
	return WriteFile(r.t, filepath.Join(r.PolicyDir, name+".yaml"), yaml)
}

// Command returns any command line, after the runtime's global flags. See Spawn.
func (r *Runtime) Command(args ...string) *exec.Cmd {
	return exec.Command(r.Binary, slices.Concat(r.flags, args)...)
}

// Do runs any command line to its end.
func (r *Runtime) Do(args ...string) Result {
	r.t.Helper()
	return Spawn(r.t, r.Command(args...)).Wait()
}

// Run runs a bundle in the foreground, to its end.
func (r *Runtime) Run(b *Bundle, flags ...string) Result {
	r.t.Helper()
	return r.Container(b).Launch("run", flags...).Wait()
}

// Start runs a bundle detached, which must succeed.
func (r *Runtime) Start(b *Bundle, flags ...string) *Container {
	r.t.Helper()
	c := r.Container(b)
	c.Launch("run", append([]string{"--detach"}, flags...)...).Wait().OK()
	return c
}

// Create creates a container and doesn't start it. It must succeed.
func (r *Runtime) Create(b *Bundle, flags ...string) *Container {
	r.t.Helper()
	c := r.Container(b)
	c.Launch("create", flags...).Wait().OK()
	return c
}

var names atomic.Int64

// uniqueName's fixed width keeps one name from being a prefix of another.
func uniqueName(kind string) string { return fmt.Sprintf("%s-%05d", kind, names.Add(1)) }
