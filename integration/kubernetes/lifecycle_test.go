package kubernetes

import (
	"regexp"
	"testing"

	"github.com/agentrun/agentrun/tests/rig"
)

func TestDebuggingToolsWorkAndStayConfined(t *testing.T) {
	t.Parallel()
	cluster := newCluster(t)
	cluster.Apply(sleeper("debugged", "", "runtimeClassName: agentrun", ""))
	awaitReady(cluster, "debugged")
	const script = "ps | grep -o 'sleep 360[0]'; unshare -U true 2>/dev/null || echo confined; exec probe listen tcp :8080"
	cluster.Do("debug", "debugged", "--profile=baseline", "--image", rig.BusyboxImage, "--target=app", "--container=debugger", "--", "sh", "-c", script).OK()
	cluster.Await("sleep 3600\nconfined\nlistening", "logs", "debugged", "--container", "debugger")

	forward := rig.Spawn(t, cluster.Command("port-forward", "--address=127.0.0.1", "debugged", ":8080"))
	forward.Await("-> 8080")
	address := regexp.MustCompile(`127\.0\.0\.1:\d+`).FindString(forward.Stdout())
	rig.Do(t, rig.Probe(), "dial", "tcp", address, "hello").Prints("hello")
}

func TestPodMayHaveItsOwnUserNamespace(t *testing.T) {
	t.Parallel()
	cluster := newCluster(t)
	hosts := rig.NewInternet(t).Pair()
	policy := rig.InstallPolicy(t, "version: 1\nselectable: true\nextends: strict\nnetwork: {allow: ["+hosts.First.Name+"]}")
	cluster.Apply(sleeper("mapped", "annotations: {io.agentrun.policy: "+policy+"}", "runtimeClassName: agentrun, hostUsers: false", ""))
	awaitReady(cluster, "mapped")
	shell(cluster, "mapped", "app", "awk '{print ($2 > 0), $3}' /proc/self/uid_map").Prints("1 65536")
	shell(cluster, "mapped", "app", hosts.Script).Prints(rig.OnlyFirst)
	shell(cluster, "mapped", "app", "touch /bin/new").Fails("Read-only")
}
