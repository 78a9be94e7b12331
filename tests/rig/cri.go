package rig

import (
	"maps"
	"path/filepath"
	"strings"
	"testing"
)

// Object is part of a CRI or Kubernetes request, as it is written in JSON.
type Object = map[string]any

// Pod is a pod that crictl runs. Its fields may be changed until it is started.
type Pod struct {
	// ID is the sandbox's, once it has started.
	ID                   string
	Handler              string
	Name, Namespace, UID string
	Annotations          map[string]string
	// Security is the sandbox's security_context, and the start of each container's.
	Security Object

	t      testing.TB
	daemon *Containerd
	dir    string
}

// NewPod describes a pod with the handler agentrun. See FetchCrictl.
func (c *Containerd) NewPod(t testing.TB) *Pod {
	t.Helper()
	name := uniqueName("pod")
	return &Pod{
		Handler: "agentrun", Name: name, Namespace: "default", UID: "uid-" + name, Annotations: map[string]string{},
		// The kubelet gives each container a pid namespace, unless the pod asks to share one.
		Security: Object{"namespace_options": Object{"pid": 1}},
		t:        t, daemon: c, dir: TempDir(t),
	}
}

// WithPolicy makes the pod choose a policy by annotation.
func (p *Pod) WithPolicy(name string) *Pod {
	p.Annotations["io.agentrun.policy"] = name
	return p
}

// WithHandler makes the pod use another of the daemon's runtimes.
func (p *Pod) WithHandler(name string) *Pod {
	p.Handler = name
	return p
}

// Crictl runs any crictl command line against the pod's daemon.
func (p *Pod) Crictl(args ...string) Result {
	p.t.Helper()
	crictl := CachePath("crictl-" + crictlVersion + "/crictl")
	Require(p.t, crictl)
	return Do(p.t, crictl, append([]string{"--config", p.daemon.crictlConfig()}, args...)...)
}

func (p *Pod) configPath() string { return filepath.Join(p.dir, "pod.json") }

// TryStart runs the sandbox, which is removed when the test ends.
func (p *Pod) TryStart() Result {
	p.t.Helper()
	Must(p.t, writeJSON(p.configPath(), Object{
		"metadata":      Object{"name": p.Name, "namespace": p.Namespace, "uid": p.UID},
		"annotations":   p.Annotations,
		"log_directory": p.dir,
		"linux":         Object{"cgroup_parent": cgroupOf(p.Name), "security_context": p.Security},
	}))
	started := p.Crictl("runp", "--runtime", p.Handler, p.configPath())
	if started.Code == 0 {
		p.ID = started.OK()
		p.t.Cleanup(p.Remove)
	}
	return started
}

// Start is TryStart, which must succeed.
func (p *Pod) Start() *Pod {
	p.t.Helper()
	p.TryStart().OK()
	return p
}

// Remove stops and removes the sandbox and its containers, if it is there.
func (p *Pod) Remove() {
	p.t.Helper()
	if p.ID != "" {
		p.Crictl("rmp", "--force", p.ID).OK()
		p.ID = ""
	}
}

// PodContainer is a busybox container in a pod.
type PodContainer struct {
	ID string
	// Config may be changed until the container is started.
	Config Object

	pod *Pod
}

// Container describes a container that runs args. With none, it sleeps.
func (p *Pod) Container(args ...string) *PodContainer {
	if len(args) == 0 {
		args = []string{"sleep", "3600"}
	}
	name := uniqueName("app")
	return &PodContainer{pod: p, Config: Object{
		"metadata": Object{"name": name},
		"image":    Object{"image": BusyboxImage},
		"command":  args,
		"log_path": name + ".log",
		"mounts":   []Object{},
		"linux":    Object{"security_context": maps.Clone(p.Security)},
	}}
}

// Bind adds a writable mount.
func (c *PodContainer) Bind(source, destination string) *PodContainer {
	c.Config["mounts"] = append(c.Config["mounts"].([]Object), Object{"host_path": source, "container_path": destination})
	return c
}

// TryStart creates the container and starts it.
func (c *PodContainer) TryStart() Result {
	c.pod.t.Helper()
	config := filepath.Join(TempDir(c.pod.t), "container.json")
	Must(c.pod.t, writeJSON(config, c.Config))
	c.ID = c.pod.Crictl("create", "--no-pull", c.pod.ID, config, c.pod.configPath()).OK()
	return c.pod.Crictl("start", c.ID)
}

// Start is TryStart, which must succeed.
func (c *PodContainer) Start() *PodContainer {
	c.pod.t.Helper()
	c.TryStart().OK()
	return c
}

// Exec runs a program in the container. Any failure exits 1.
func (c *PodContainer) Exec(args ...string) Result {
	c.pod.t.Helper()
	return c.pod.Crictl(append([]string{"exec", c.ID}, args...)...)
}

// Shell runs a script in the container.
func (c *PodContainer) Shell(script string) Result {
	c.pod.t.Helper()
	return c.Exec("sh", "-c", script)
}

// Inspect returns part of the container's status, given a Go template.
func (c *PodContainer) Inspect(template string) string {
	c.pod.t.Helper()
	return c.pod.Crictl("inspect", "--output", "go-template", "--template", template, c.ID).OK()
}

// Await waits until a phrase has appeared in the container's log.
func (c *PodContainer) Await(phrase string) {
	c.pod.t.Helper()
	Eventually(c.pod.t, phrase+" in the log", func() bool { return strings.Contains(c.pod.Crictl("logs", c.ID).Stdout, phrase) })
}
