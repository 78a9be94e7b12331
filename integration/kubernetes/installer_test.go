package kubernetes

import (
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/agentrun/agentrun/tests/rig"
)

// It isn't parallel, because it restarts the node's containerd.
func TestInstallerSetsUpTheNodeOnce(t *testing.T) {
	cluster := newCluster(t)
	rig.Must(t, cluster.Containerd.Import(buildInstallerImage(t)))
	restarts := standInForSystemd(t, cluster.Containerd)
	cluster.Apply(sleeper("bystander", "", "runtimeClassName: agentrun", ""))
	awaitReady(cluster, "bystander")

	cluster.Apply(`
apiVersion: v1
kind: ConfigMap
metadata: {name: agentrun-policies, namespace: kube-system}
data:
  child.yaml: "{version: 1, extends: parent}"
  parent.yaml: "{version: 1, filesystem: {masked: [/etc/passwd]}}"
---
apiVersion: node.k8s.io/v1
kind: RuntimeClass
metadata: {name: agentrun-child}
handler: agentrun-child
---
` + rig.ReadFile(t, "../../deploy/installer.yaml"))
	installer := []string{"--namespace", "kube-system", "--selector", "app.kubernetes.io/name=agentrun-installer"}
	awaitInstaller := func() {
		cluster.Await("Running", append([]string{"get", "pods"}, installer...)...)
		cluster.Do(append([]string{"logs", "--container", "install"}, installer...)...).Says("agentrun is installed")
	}
	awaitInstaller()
	rig.Do(t, "cmp", rig.Binary(), "/usr/local/bin/agentrun").OK()
	if config := rig.ReadFile(t, cluster.Containerd.Config); strings.Contains(config, rig.Binary()) {
		t.Errorf("a handler still names the earlier binary:\n%s", config)
	}
	cluster.Apply(sleeper("installed", "", "runtimeClassName: agentrun-child", ""))
	awaitReady(cluster, "installed")
	shell(cluster, "installed", "app", "cat /etc/passwd; true").Prints("")
	shell(cluster, "bystander", "app", "cat /etc/passwd").Says("root")

	runAgain := func() { cluster.Do(append([]string{"delete", "pods", "--grace-period=1"}, installer...)...).OK() }
	runAgain()
	awaitInstaller()

	// A policy with a mistake stops the installer, and the node keeps the one that it has.
	installed := rig.ReadFile(t, "/etc/agentrun/policies/parent.yaml")
	cluster.Do("patch", "--namespace", "kube-system", "configmap", "agentrun-policies", "--patch", `{"data": {"parent.yaml": "{version: 1, mistake: 1}"}}`).OK()
	runAgain()
	cluster.Await("Error", append([]string{"get", "pods", "--output", "jsonpath={..terminated.reason}"}, installer...)...)
	cluster.Await("mistake", append([]string{"logs", "--container", "install"}, installer...)...)
	if now := rig.ReadFile(t, "/etc/agentrun/policies/parent.yaml"); now != installed {
		t.Errorf("the node's policy is now %q", now)
	}
	if got := restarts.Load(); got != 1 {
		t.Errorf("three runs of the installer restarted containerd %d times, not once", got)
	}
}

// buildInstallerImage builds deploy/Dockerfile on the test image, and returns the archive.
func buildInstallerImage(t *testing.T) string {
	t.Helper()
	context, archive := rig.TempDir(t), filepath.Join(rig.TempDir(t), "installer.tar")
	rig.Do(t, "cp", "-R", "../../deploy", context).OK()
	rig.Do(t, "install", "-D", rig.Binary(), context+"/bin/agentrun").OK()
	podman := rig.NewPodman(t)
	podman.Do("tag", rig.BusyboxImage, "docker.io/library/busybox:stable").OK()
	const name = "docker.io/library/agentrun-installer"
	podman.Do("build", "--pull-never", "--file", context+"/deploy/Dockerfile", "--tag", name, context).OK()
	podman.Do("save", "--output", archive, name).OK()
	return archive
}

// standInForSystemd gives the world a /usr/local of its own, with a systemctl
// that has this test restart containerd. It returns the count of restarts.
func standInForSystemd(t *testing.T, daemon *rig.Containerd) *atomic.Int64 {
	t.Helper()
	local := rig.TempDir(t)
	rig.Must(t, unix.Mount(local, "/usr/local", "", unix.MS_BIND, ""))
	rig.Must(t, os.Chmod(rig.WriteFile(t, "/usr/local/sbin/systemctl", `#!/bin/sh
[ "$*" = "restart containerd" ] || exit 1
touch /run/restart-wanted
while [ -e /run/restart-wanted ]; do sleep 0.1; done
`), 0o755))

	var restarts atomic.Int64
	go func() {
		for ; t.Context().Err() == nil; time.Sleep(50 * time.Millisecond) {
			if _, err := os.Stat("/run/restart-wanted"); err == nil && daemon.Restart() == nil {
				restarts.Add(1)
				_ = os.Remove("/run/restart-wanted") // Otherwise the count is wrong, and the test fails.
			}
		}
	}()
	return &restarts
}
