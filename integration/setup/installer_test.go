package setup

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/agentrun/agentrun/tests/rig"
)

// installNode runs the DaemonSet's script as its pod would, with these files in
// the ConfigMap. The node is the world, with that folder as its /etc/agentrun.
func installNode(t *testing.T, node string, configMap map[string]string) rig.Result {
	t.Helper()
	rig.Require(t, "unshare")
	const pod = `image=$1 node=$2
		cp -a "$3/." "$image"
		mkdir -p "$image/host" /etc/agentrun
		cp -R "$4" "$image/policies"
		install -D -t "$image/opt/agentrun" "$5" ../../deploy/install-node
		mount --bind "$node" /etc/agentrun
		mount --rbind / "$image/host"
		export BIN_DIR=$node/bin CONTAINERD_CONFIG=$node/config.toml RESTART_CONTAINERD="echo restarted >>$node/restarts"
		exec chroot "$image" /opt/agentrun/install-node`
	return rig.Do(t, "unshare", "--mount", "--propagation", "private", "sh", "-ec", pod, "pod",
		rig.TempDir(t), node, rig.BusyboxRootfs(t), rig.Tree(t, configMap), rig.Binary())
}

func TestInstallerTakesEachKindOfPolicyFileAndRestartsOnce(t *testing.T) {
	node := rig.TempDir(t)
	configMap := map[string]string{
		"child.yaml": "{version: 1, extends: parent}",
		"parent.yml": "{version: 1, network: {allow: [preset:apt]}}",
		"other.json": `{"version": 1}`,
		"README":     "not a policy",
	}
	for range 2 {
		installNode(t, node, configMap).Exits(0).Says("agentrun is installed")
	}
	rig.Do(t, "cat", node+"/config.toml").Says("agentrun-child", "agentrun-parent", "agentrun-other")
	rig.Do(t, "cat", node+"/restarts").Prints("restarted")
}

func TestInstallerCanMendANodesDefaultPolicy(t *testing.T) {
	node := rig.Tree(t, map[string]string{"policies/default.yaml": "{version: 1, mistake: 1}"})
	installNode(t, node, map[string]string{"team.json": `{"version": 1, "extends": "strict"}`}).Fails("mistake")
	installNode(t, node, map[string]string{"default.yaml": "version: 1"}).Exits(0).Says("agentrun is installed")
	if _, err := os.Stat(filepath.Join(node, "bin/agentrun-default")); err != nil {
		t.Error(err)
	}
}
