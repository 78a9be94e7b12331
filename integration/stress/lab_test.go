package stress

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"github.com/agentrun/agentrun/tests/rig"
)

// lab is a runtime whose sandboxes have everything that a crash could leave
// behind: a gate, a session, and minted credentials.
type lab struct {
	t      *testing.T
	random *rand.Rand
	// plain is the runtime with no policy pinned, and runtime has the lab's.
	plain, runtime *rig.Runtime
	bundle         *rig.Bundle
	workspace      string

	internet *rig.Internet
	tokens   *rig.Tokens
	// api wants a live token. An update allows later, and nothing allows forbidden.
	api, later, forbidden *rig.Host
	// network is a namespace that outlives its containers, as a pod's does.
	network string
	// joined is set while sandboxes join it. Otherwise they have their own.
	joined bool

	baseline census
	// isEngines picks out the items of a census that an engine answers for.
	isEngines func(item string) bool
}

// roomy is the size of a lab's disks. They are tmpfs, or most kills would find
// the command waiting for the same fsync.
const roomy = "size=256m"

// viewerPolicy gives a sandbox a session and nothing else.
const viewerPolicy = "version: 1\nfilesystem: {overlay: [/workspace]}"

func newLab(t *testing.T) *lab {
	disk := newDisk(t, roomy)
	l := &lab{t: t, random: newRandom(t), workspace: newDisk(t, roomy), internet: rig.NewInternet(t), tokens: rig.NewTokens(t)}
	l.api = l.internet.Serve(l.internet.Name("api"), l.tokens.Guard(rig.Text("welcome")))
	l.later = l.internet.Serve(l.internet.Name("later"), rig.Text("welcome"))
	l.forbidden = l.internet.Serve(l.internet.Name("forbidden"), rig.Text("breach"))
	l.network = l.internet.Namespace().Path

	l.plain = rig.NewRuntime(t).With("--data-dir", disk)
	l.plain.DataDir = disk
	l.runtime = l.plain.With("--policy", "lab")
	l.plain.WritePolicy("viewer", viewerPolicy)
	l.bundle = rig.NewBundle(t).Bind(l.workspace, "/workspace")
	rig.WriteFile(t, filepath.Join(l.bundle.Rootfs, "etc/secret"), "secret")
	rig.WriteFile(t, filepath.Join(l.bundle.Rootfs, "etc/resolv.conf"), "nameserver "+rig.DNSAddress+"\n")
	l.resetWorkspace()
	l.join(false)
	l.baseline = l.takeCensus()
	return l
}

// newDisk mounts a file system of the test's own.
func newDisk(t *testing.T, options string) string {
	dir := rig.TempDir(t)
	rig.Must(t, unix.Mount("tmpfs", dir, "tmpfs", 0, "mode=755,"+options))
	t.Cleanup(func() { rig.Must(t, unix.Unmount(dir, unix.MNT_DETACH)) })
	return dir
}

// join chooses the network of the sandboxes that follow.
func (l *lab) join(joined bool) {
	path := ""
	if l.joined = joined; joined {
		path = l.network
	}
	l.bundle.Join(specs.NetworkNamespace, path)
	l.plain.WritePolicy("lab", l.policy(l.api.Name))
}

func (l *lab) policy(allow string) string {
	uplink := "host"
	if l.joined {
		uplink = "container"
	}
	return fmt.Sprintf(`version: 1
filesystem: {overlay: [/workspace], masked: [/etc/secret]}
network: {uplink: %s, allow: [%s], trust_ca: [%s]}
credentials:
  - {name: injected, from: %[4]s, env: API_TOKEN, inject: {hosts: [%[5]s], header: Authorization, format: "Bearer {}"}}
  - {name: exposed, from: %[4]s, env: OWN_TOKEN, expose: true}
`, uplink, allow, l.internet.CAFile, l.tokens.From(), l.api.Name)
}

// widerPolicy returns the file of the lab's policy with one more host allowed.
func (l *lab) widerPolicy() string {
	return l.plain.WritePolicy("wider", l.policy(l.api.Name+", "+l.later.Name))
}

func (l *lab) resetWorkspace() {
	entries, err := os.ReadDir(l.workspace)
	rig.Must(l.t, err)
	for _, entry := range entries {
		rig.Must(l.t, os.RemoveAll(filepath.Join(l.workspace, entry.Name())))
	}
	for _, name := range []string{"edited", "kept", "removed"} {
		rig.WriteFile(l.t, filepath.Join(l.workspace, name), "original\n")
	}
}

// container names a container that will run a script.
func (l *lab) container(runtime *rig.Runtime, script string) *rig.Container {
	l.bundle.Spec.Process.Args = []string{"sh", "-c", script}
	return runtime.Container(l.bundle)
}

// agent names a container that will try to escape, work, and then wait.
func (l *lab) agent() *rig.Container {
	return l.container(l.runtime, l.escapeScript()+workScript+stayScript)
}

// startAgent returns an agent that has done its work.
func (l *lab) startAgent(flags ...string) *rig.Container {
	l.t.Helper()
	c := l.agent()
	c.Launch("run", append(flags, "--detach")...).Wait().OK()
	c.Await(workDone)
	return c
}

// finish is how every round ends: the container has to go, whatever happened
// to it, and take everything with it.
func (l *lab) finish(c *rig.Container) {
	l.t.Helper()
	c.Do("delete", "--force").OK()
	l.expectNothingLeft()
	l.expectSealed(c.Stdout())
}

func (l *lab) expectServed(c *rig.Container, host *rig.Host) {
	l.t.Helper()
	c.Exec("probe", "http", l.url(host)).Prints("welcome")
}

func (l *lab) url(host *rig.Host) string {
	if host == l.api {
		return "https://" + host.Name
	}
	return "http://" + host.Name
}
