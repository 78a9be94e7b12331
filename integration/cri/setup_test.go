package cri

import (
	"testing"

	"github.com/agentrun/agentrun/tests/rig"
)

// The daemons themselves run on what setup made of versions 2 and 3.
func TestContainerdReadsWhatSetupMakesOfOtherFiles(t *testing.T) {
	onEachContainerd(t, func(t *testing.T, daemon *rig.Containerd) {
		for _, original := range []string{"", "oom_score = 0\n", rig.Do(t, daemon.Program, "config", "default").OK()} {
			config := rig.WriteFile(t, rig.TempDir(t)+"/config.toml", original)
			rig.WriteFile(t, config, agentrun(t, "setup", "containerd", "--config", config).OK())
			rig.Do(t, daemon.Program, "--config", config, "config", "dump").Exits(0).
				Says("containerd.runtimes.runc]", "containerd.runtimes.agentrun-strict]", rig.Binary()+"-strict", "io.agentrun.*")
		}
	})
}
