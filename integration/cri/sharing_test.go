package cri

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/agentrun/agentrun/tests/rig"
)

func TestEgressIsClosedForAPodByDefault(t *testing.T) {
	onEachContainerd(t, func(t *testing.T, daemon *rig.Containerd) {
		hosts := rig.NewInternet(t).Pair()
		daemon.NewPod(t).Start().Container().Start().Shell(hosts.Script).Prints("denied\ndenied\ndenied")
		hosts.CheckSecondUnreached()
		daemon.NewPod(t).WithHandler("runc").Start().Container().Start().Shell(hosts.Script).Prints("first\nsecond\nsecond")
	})
}

func TestAllowlistIsPodWide(t *testing.T) {
	onEachContainerd(t, func(t *testing.T, daemon *rig.Containerd) {
		hosts := rig.NewInternet(t).Pair()
		allowing := func(host *rig.Host) string { return "network: {allow: [" + host.Name + "]}" }
		name := selectable(t, allowing(hosts.First))
		pod := daemon.NewPod(t).WithPolicy(name).Start()
		first, second := pod.Container().Start(), pod.Container().Start()
		first.Shell(hosts.Script).Prints(rig.OnlyFirst)
		pod.Crictl("rm", "--force", first.ID).OK()
		second.Shell(hosts.Script).Prints(rig.OnlyFirst)
		hosts.CheckSecondUnreached()
		agentrun(t, "audit", "--denied", "--format", "json", second.ID).Exits(0).Says(hosts.Second.Name, pod.Name)

		// An update through any container holds for them all, and for later ones.
		update := rig.WriteFile(t, filepath.Join(rig.TempDir(t), name+".yaml"), "version: 1\nselectable: true\n"+allowing(hosts.Second))
		sibling := pod.Container().Start()
		agentrun(t, "policy", "update", second.ID, update).OK()
		sibling.Shell(hosts.Script).Prints("denied\nsecond\ndenied")
		pod.Container().Start().Shell(hosts.Script).Prints("denied\nsecond\ndenied")
	})
}

func TestPodsContainersShareOneSession(t *testing.T) {
	onEachContainerd(t, func(t *testing.T, daemon *rig.Containerd) {
		project := rig.Tree(t, map[string]string{"main.go": "original\n"})
		pod := daemon.NewPod(t).WithPolicy(selectable(t, "filesystem: {overlay: [/workspace]}")).Start()
		start := func() *rig.PodContainer { return pod.Container().Bind(project, "/workspace").Start() }
		writer, reader := start(), start()
		reader.Exec("cat", "/workspace/main.go").Prints("original")
		writer.Shell("echo edited > /workspace/main.go; echo new > /workspace/new.go").OK()
		reader.Exec("cat", "/workspace/main.go").Prints("edited")

		// A restart finds the work, even with no container left to hold it.
		pod.Crictl("rm", "--force", writer.ID, reader.ID).OK()
		start().Exec("cat", "/workspace/new.go").Prints("new")
		pod.Remove()
		if got := rig.ReadFile(t, project+"/main.go"); got != "original\n" {
			t.Errorf("the host's file now holds %q", got)
		}
		agentrun(t, "session", "diff", "--name-status", pod.UID).Prints("M\t/workspace/main.go\nA\t/workspace/new.go")

		// The kubelet makes a new sandbox for the same pod after a reboot, or if the pause container dies.
		pod.Start()
		start().Exec("cat", "/workspace/new.go").Prints("new")
	})
}

func TestPodsCredentialIsMintedOnceAndRevokedWithThePod(t *testing.T) {
	onEachContainerd(t, func(t *testing.T, daemon *rig.Containerd) {
		internet := rig.NewInternet(t)
		api := internet.Serve(internet.Name("api"), http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			fmt.Fprint(w, r.Header.Get("Authorization") == "Bearer the-real-token")
		}))
		vault := rig.Tree(t, map[string]string{
			"mint":   "#!/bin/sh\necho mint >> \"${0%/*}/calls\"; echo the-real-token\n",
			"revoke": "#!/bin/sh\necho revoke >> \"${0%/*}/calls\"\n",
		})
		rig.Must(t, os.Chmod(vault+"/mint", 0o755))
		rig.Must(t, os.Chmod(vault+"/revoke", 0o755))
		credential := fmt.Sprintf(`
network: {trust_ca: [%s], allow: [%[3]s]}
credentials:
  - name: api
    from: {command: [%[2]s/mint], revoke: [%[2]s/revoke]}
    env: API_TOKEN
    inject: {hosts: [%[3]s], header: Authorization, format: "Bearer {}"}
`, internet.CAFile, vault, api.Name)
		daemon.NewPod(t).WithPolicy(selectable(t, credential)).TryStart().Fails("kubernetes_namespaces")

		pod := daemon.NewPod(t).WithPolicy(selectable(t, "kubernetes_namespaces: [default]"+credential)).Start()
		for range 2 {
			app := pod.Container().Start()
			if token := app.Shell("echo $API_TOKEN").OK(); token == "" || token == "the-real-token" {
				t.Errorf("the container has the token %q, not a placeholder", token)
			}
			app.Exec("probe", "http", "https://"+api.Name).Prints("true")
			pod.Crictl("rm", "--force", app.ID).OK()
		}
		if calls := rig.ReadFile(t, vault+"/calls"); calls != "mint\n" {
			t.Errorf("while the pod runs, the calls are %q", calls)
		}
		pod.Remove()
		if calls := rig.ReadFile(t, vault+"/calls"); calls != "mint\nrevoke\n" {
			t.Errorf("after the pod, the calls are %q", calls)
		}
	})
}

// It isn't parallel, because it restarts the daemons.
func TestPodKeepsItsGateAcrossARestartOfContainerd(t *testing.T) {
	for _, daemon := range []*rig.Containerd{rig.Containerd1(t), rig.Containerd2(t)} {
		hosts := rig.NewInternet(t).Pair()
		pod := daemon.NewPod(t).WithPolicy(selectable(t, "network: {allow: ["+hosts.First.Name+"]}")).Start()
		earlier := pod.Container().Start()
		rig.Must(t, daemon.Restart())
		rig.Eventually(t, "the pod to be found again", func() bool { return pod.Crictl("inspectp", pod.ID).Code == 0 })
		earlier.Shell(hosts.Script).Prints(rig.OnlyFirst)
		pod.Container().Start().Shell(hosts.Script).Prints(rig.OnlyFirst)
	}
}

func TestEgressStaysClosedWhenThePauseContainerDies(t *testing.T) {
	onEachContainerd(t, func(t *testing.T, daemon *rig.Containerd) {
		hosts := rig.NewInternet(t).Pair()
		pod := daemon.NewPod(t).WithPolicy(selectable(t, "network: {allow: ["+hosts.First.Name+"]}")).Start()
		survivor := pod.Container().Start()
		agentrun(t, "--root", stateRoot, "kill", pod.ID, "KILL").OK()
		rig.Eventually(t, "the pause container to be deleted", func() bool { return agentrun(t, "--root", stateRoot, "state", pod.ID).Code != 0 })
		survivor.Shell(hosts.Script).Prints(rig.OnlyFirst)
		hosts.CheckSecondUnreached()
	})
}
