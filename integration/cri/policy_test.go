package cri

import (
	"testing"

	"github.com/agentrun/agentrun/tests/rig"
)

// The values of CRI's NamespaceMode.
const (
	podNamespace = iota
	containerNamespace
	nodeNamespace
)

func TestPolicyComesFromTheAnnotationOrTheHandler(t *testing.T) {
	onEachContainerd(t, func(t *testing.T, daemon *rig.Containerd) {
		daemon.NewPod(t).Start().Container().Start().Exec("touch", "/bin/new").OK()
		for _, pod := range []*rig.Pod{daemon.NewPod(t).WithPolicy("strict"), daemon.NewPod(t).WithHandler("agentrun-strict")} {
			app := pod.Start().Container().Start()
			app.Exec("touch", "/bin/new").Fails("Read-only")
			agentrun(t, "policy", "explain", app.ID[:12]).Exits(0).Says("strict")
		}
	})
}

func TestPodCannotChooseALooserPolicy(t *testing.T) {
	onEachContainerd(t, func(t *testing.T, daemon *rig.Containerd) {
		daemon.NewPod(t).WithPolicy("compat").TryStart().Fails("compat", "must be pinned")
		daemon.NewPod(t).WithHandler("agentrun-strict").WithPolicy("default").TryStart().Fails("strict", "pinned")

		// A container's own annotations have no say.
		app := daemon.NewPod(t).WithPolicy("strict").Start().Container()
		app.Config["annotations"] = map[string]string{"io.agentrun.policy": "default", "io.kubernetes.cri.container-type": "sandbox"}
		app.Start().Exec("touch", "/bin/new").Fails("Read-only")
	})
}

// Covers: kubernetes_namespaces selectable
func TestPolicyIsKeptToItsNamespaces(t *testing.T) {
	onEachContainerd(t, func(t *testing.T, daemon *rig.Containerd) {
		name := selectable(t, "kubernetes_namespaces: [team-a]")
		daemon.NewPod(t).WithPolicy(name).TryStart().Fails("kubernetes_namespaces")
		pod := daemon.NewPod(t).WithPolicy(name)
		pod.Namespace = "team-a"
		pod.Start().Container().Start().Exec("true").OK()
	})
}

func TestLaterContainersTakeThePodsLivePolicy(t *testing.T) {
	onEachContainerd(t, func(t *testing.T, daemon *rig.Containerd) {
		name := selectable(t, "filesystem: {read_only: [/etc]}")
		pod := daemon.NewPod(t).WithPolicy(name).Start()
		edited := rig.WriteFile(t, rig.TempDir(t)+"/"+name+".yaml", "version: 1\nselectable: true\n")
		agentrun(t, "policy", "install", edited).OK()
		pod.Container().Start().Exec("touch", "/etc/new").Fails("Read-only")
		daemon.NewPod(t).WithPolicy(name).Start().Container().Start().Exec("touch", "/etc/new").OK()
	})
}

func TestHostNamespacesAndPrivilegeAreRefused(t *testing.T) {
	onEachContainerd(t, func(t *testing.T, daemon *rig.Containerd) {
		for option, refused := range map[string]string{"network": "host's network namespace", "pid": "host's pid namespace", "ipc": "host's ipc namespace"} {
			pod := daemon.NewPod(t)
			pod.Security["namespace_options"] = rig.Object{"pid": containerNamespace, option: nodeNamespace}
			pod.TryStart().Fails("refuses", refused, "process.host_namespaces")
		}

		privileged := daemon.NewPod(t)
		privileged.Security["privileged"] = true
		privileged.Start().Container().TryStart().Fails("refuses a privileged container")

		pod := daemon.NewPod(t).Start()
		pod.Container().Bind("/etc", "/host-etc").TryStart().Fails("refuses", "filesystem.host_paths")
		pod.Container().Bind(daemon.Socket, "/engine.sock").TryStart().Fails("refuses", "containerd.sock")
		pod.Security["capabilities"] = rig.Object{"add_capabilities": []string{"SYS_ADMIN"}}
		pod.Container().TryStart().Fails("refuses CAP_SYS_ADMIN")
	})
}
