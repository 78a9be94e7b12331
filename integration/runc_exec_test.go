package integration

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/agentrun/agentrun/tests/rig"
)

// writeProcessFile returns a file for `exec --process`, as engines use it.
func writeProcessFile(t *testing.T, process specs.Process) string {
	t.Helper()
	content, err := json.Marshal(process)
	rig.Must(t, err)
	return rig.WriteFile(t, filepath.Join(rig.TempDir(t), "process.json"), string(content))
}

func TestRuncExecCarriesStdioAndTheExitStatus(t *testing.T) {
	likeRunc(t, func(t *testing.T, rt *rig.Runtime) {
		cmd := rt.Command("exec", rt.Start(rig.NewBundle(t)).ID, "sh", "-c", "tr a-z A-Z; echo problem >&2; exit 42")
		cmd.Stdin = strings.NewReader("input\n")
		result := rig.Spawn(t, cmd).Wait().Exits(42)
		wantSame(t, "stdout", result.Stdout, "INPUT\n")
		wantSame(t, "stderr", result.Stderr, "problem\n")
	})
}

func TestRuncExecFlagsShapeTheProcess(t *testing.T) {
	likeRunc(t, func(t *testing.T, rt *rig.Runtime) {
		b := rig.NewBundle(t)
		b.Spec.Process.Env = append(b.Spec.Process.Env, "INHERITED=yes")
		b.Spec.Process.Capabilities = rig.Capabilities("CAP_CHOWN")
		c := rt.Start(b)
		rt.Do("exec", "--cwd", "/tmp", "-e", "LIST=1,2", "-e", "SPACED= a ", "-u", "1000:100", "-g", "7", "-g", "8",
			c.ID, "sh", "-c", `echo $(pwd) $INHERITED $LIST "[$SPACED]" $(id -u) $(id -G)`).Prints("/tmp yes 1,2 [ a ] 1000 100 7 8")
		c.Exec("echo", "--detach", "-t", "--help").Prints("--detach -t --help")
		c.Exec("sh", "-c", "ulimit -n").Prints("1024")
	})
}

func TestRuncExecChangesPrivilegesUnderCompat(t *testing.T) {
	t.Parallel()
	rt := rig.NewRuntime(t).Compat()
	b := rig.NewBundle(t)
	b.Spec.Process.Capabilities, b.Spec.Process.NoNewPrivileges = rig.Capabilities("CAP_CHOWN"), false
	c := rt.Start(b)
	c.Exec("cat", "/proc/self/status").Says("CapEff:\t0000000000000001", "NoNewPrivs:\t0")
	rt.Do("exec", "--cap", "CAP_KILL", "--no-new-privs", c.ID, "cat", "/proc/self/status").Says("CapEff:\t0000000000000021", "NoNewPrivs:\t1")
}

func TestRuncExecDetachedFromAProcessFile(t *testing.T) {
	likeRunc(t, func(t *testing.T, rt *rig.Runtime) {
		c := rt.Start(rig.NewBundle(t))
		pidFile := filepath.Join(rig.TempDir(t), "pid")
		process := writeProcessFile(t, specs.Process{
			Args: []string{"sh", "-c", "echo $WORD from $(pwd) as $(id -u); exec sleep 3600"},
			Env:  []string{"PATH=/bin", "WORD=hello"}, Cwd: "/etc", User: specs.User{UID: 5},
		})
		exec := rig.Spawn(t, rt.Command("exec", "--process", process, "--detach", "--pid-file", pidFile, c.ID))
		exec.Wait().OK()
		exec.Await("hello from /etc as 5")
		if pid := readPidFile(t, pidFile); !slices.Contains(processesOf(c), pid) {
			t.Errorf("pid %d isn't in the container", pid)
		}
	})
}

func TestRuncExecJoinsASubCgroup(t *testing.T) {
	likeRunc(t, func(t *testing.T, rt *rig.Runtime) {
		c := rt.Start(rig.NewBundle(t))
		rt.Do("exec", "--cgroup", "absent", c.ID, "true").Exits(255)
		rt.Do("exec", "--cgroup", "..", c.ID, "true").Exits(255)

		dir, flag := filepath.Dir(cgroupFileOf(t, c, "pids.max")), "sub"
		if len(rig.CgroupDirs(c.Cgroup())) > 1 {
			flag = "pids:sub"
		}
		rig.Must(t, os.Mkdir(filepath.Join(dir, "sub"), 0o755))
		rt.Do("exec", "--cgroup", flag, c.ID, "cat", "/proc/self/cgroup").Says("/sub\n")
	})
}

func TestRuncFailedExecExits255(t *testing.T) {
	likeRunc(t, func(t *testing.T, rt *rig.Runtime) {
		c := rt.Start(rig.NewBundle(t))
		c.Exec("absent").Exits(255).Says("executable file not found")
		c.Exec("/etc/passwd").Exits(255).Says("permission denied")
		c.Exec().Exits(255)
		rt.Do("exec", "--user", "someone", c.ID, "true").Exits(255).Says("someone")
		rt.Do("exec", "--cwd", "/absent", c.ID, "true").Exits(255).Says("/absent")
		rt.Do("exec", "--process", rig.WriteFile(t, filepath.Join(rig.TempDir(t), "p"), "{"), c.ID).Exits(255)
		rt.Do("exec", "unknown", "true").Exits(255).Says("does not exist")
		wantSame(t, "processes", fmt.Sprint(processesOf(c)), fmt.Sprint([]int{c.State().Pid}))
		c.Stop()
		c.Exec("true").Exits(255).Says("stopped")
	})
}
