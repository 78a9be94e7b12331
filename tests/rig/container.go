package rig

import (
	"os/exec"
	"path"
	"slices"

	"github.com/opencontainers/runtime-spec/specs-go"
)

// Container is one use of a bundle.
type Container struct {
	ID string
	// Process is the command that launched it, and so has the container's output.
	*Process

	runtime *Runtime
	bundle  *Bundle
}

// Container names a container that doesn't exist yet, and saves the bundle for
// it. Most tests want Run, Start or Create.
func (r *Runtime) Container(b *Bundle) *Container {
	r.t.Helper()
	c := &Container{ID: uniqueName("box"), runtime: r, bundle: b}
	r.launched.add(c.ID)
	b.save(c.Cgroup())
	return c
}

// Cgroup is the container's cgroup, unless its spec names another.
func (c *Container) Cgroup() string { return cgroupOf(c.ID) }

func cgroupOf(id string) string { return path.Join(CgroupParent(), id) }

// Command returns the command line of a verb that takes a bundle and an ID.
func (c *Container) Command(verb string, flags ...string) *exec.Cmd {
	return c.runtime.Command(slices.Concat([]string{verb, "--bundle", c.bundle.Dir}, flags, []string{c.ID})...)
}

// Launch starts such a command, and doesn't wait for it.
func (c *Container) Launch(verb string, flags ...string) *Process {
	c.runtime.t.Helper()
	c.Process = Spawn(c.runtime.t, c.Command(verb, flags...))
	return c.Process
}

// Do runs a verb on the container: `VERB FLAGS... ID`.
func (c *Container) Do(verb string, flags ...string) Result {
	c.runtime.t.Helper()
	return c.runtime.Do(slices.Concat([]string{verb}, flags, []string{c.ID})...)
}

// Exec runs a program in the container, to its end.
func (c *Container) Exec(args ...string) Result {
	c.runtime.t.Helper()
	return c.runtime.Do(append([]string{"exec", c.ID}, args...)...)
}

// Shell runs a script in the container, to its end.
func (c *Container) Shell(script string) Result {
	c.runtime.t.Helper()
	return c.Exec("sh", "-c", script)
}

// State returns what `state` prints.
func (c *Container) State() specs.State {
	c.runtime.t.Helper()
	var state specs.State
	c.Do("state").JSON(&state)
	return state
}

// AwaitStatus waits until the container exists and has this status.
func (c *Container) AwaitStatus(status specs.ContainerState) {
	c.runtime.t.Helper()
	Eventually(c.runtime.t, c.ID+" to be "+string(status), func() bool {
		return c.Do("state").Code == 0 && c.State().Status == status
	})
}

// Stop kills the container and waits until it has stopped. It doesn't delete it.
func (c *Container) Stop() {
	c.runtime.t.Helper()
	c.runtime.Do("kill", c.ID, "KILL").OK()
	c.AwaitStatus(specs.StateStopped)
}
