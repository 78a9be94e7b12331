package rig_test

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/agentrun/agentrun/tests/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

// inNewWorld runs the calling test again in a world of its own, with a role to play.
func inNewWorld(t *testing.T, role string) *rig.Process {
	t.Helper()
	rig.Require(t)
	cmd := exec.Command("/proc/self/exe", "-test.run=^"+t.Name()+"$")
	cmd.Env = []string{
		"ROLE=" + role, "CI=true", "PATH=" + os.Getenv("PATH"), "TMPDIR=" + rig.WorldDir(),
		"AGENTRUN_BINARY=" + rig.Binary(), "AGENTRUN_PROBE=" + rig.Probe(),
	}
	return rig.Spawn(t, cmd)
}

func TestWorldStartsWithOnlyLoopback(t *testing.T) {
	if os.Getenv("ROLE") == "" {
		inNewWorld(t, "look").Wait().OK()
		return
	}
	links, err := net.Interfaces()
	rig.Must(t, err)
	links = slices.DeleteFunc(links, func(link net.Interface) bool { return link.Flags&net.FlagUp == 0 })
	if len(links) != 1 || links[0].Name != "lo" {
		t.Errorf("the world has the links %v", links)
	}
}

func TestWorldLeavesNothingHoweverItEnds(t *testing.T) {
	if role := os.Getenv("ROLE"); role != "" {
		rig.NewRuntime(t).Start(rig.NewBundle(t)).Do("pause").OK()
		fmt.Println(rig.WorldDir())
		if role == "crash" {
			go panic("on purpose") // Unlike a panic in the test itself, this runs no clean-up.
		}
		time.Sleep(time.Hour)
	}
	for _, role := range []string{"crash", "interrupt", "kill"} {
		world := inNewWorld(t, role)
		world.Await(rig.WorldDir())
		switch role {
		case "interrupt":
			rig.Must(t, world.Cmd.Process.Signal(syscall.SIGINT))
		case "kill":
			rig.Must(t, world.Cmd.Process.Kill())
			world.Wait()
			inNewWorld(t, "crash").Wait() // The next run cleans up.
		}
		dir, _, _ := strings.Cut(world.Wait().Fails().Stdout, "\n")
		if _, err := os.Stat(dir); err == nil || len(rig.CgroupDirs(filepath.Base(dir))) > 0 {
			t.Errorf("after %s, the folder or the cgroup of %s remains", role, dir)
		}
	}
}

func TestLeftoversFailATest(t *testing.T) {
	if os.Getenv("ROLE") == "" {
		inNewWorld(t, "leak").Wait().Fails("left behind", "/state/box-", "/sys/fs/cgroup/")
		return
	}
	rt := rig.NewRuntime(t)
	rt.Create(rig.NewBundle(t))
	rt.CheckNothingLeft()
}

func TestMissingRigFailsInCI(t *testing.T) {
	if os.Getenv("ROLE") == "" {
		inNewWorld(t, "need").Wait().Fails("CI lacks", "absent")
		return
	}
	rig.Require(t, "absent")
}
