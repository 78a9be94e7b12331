package integration

import (
	"encoding/json"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/opencontainers/runc/types"
	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/agentrun/agentrun/tests/rig"
)

func processesOf(c *rig.Container) (pids []int) {
	c.Do("ps", "--format", "json").JSON(&pids)
	return pids
}

func TestRuncList(t *testing.T) {
	likeRunc(t, func(t *testing.T, rt *rig.Runtime) {
		rig.Must(t, os.MkdirAll(rt.Root, 0o700))
		rt.Do("list", "--format", "json").Prints("null")
		rt.Do("list", "-q").Prints("")
		b := rig.NewBundle(t)
		created, running := rt.Create(b), rt.Start(b)
		rt.Do("list", "--quiet").Prints(created.ID + "\n" + running.ID)

		var listed []map[string]any
		var state map[string]any
		rt.Do("list", "-f", "json").JSON(&listed)
		running.Do("state").JSON(&state)
		fields := []string{"bundle", "created", "id", "ociVersion", "owner", "pid", "rootfs", "status"}
		wantSame(t, "fields of state", slices.Sorted(maps.Keys(state)), fields)
		state["owner"] = "root"
		wantSame(t, "list's entry", listed[1], state)

		rows := strings.Split(rt.Do("list").OK(), "\n")
		wantSame(t, "header", strings.Fields(rows[0]), []string{"ID", "PID", "STATUS", "BUNDLE", "CREATED", "OWNER"})
		wantSame(t, "row", strings.Fields(rows[2]), []string{running.ID, strconv.Itoa(running.State().Pid), "running", b.Dir, state["created"].(string), "root"})
		rt.Do("list", "--format", "xml").Exits(1).Says("format")
	})
}

func TestRuncPs(t *testing.T) {
	likeRunc(t, func(t *testing.T, rt *rig.Runtime) {
		rig.Require(t, "ps")
		c := rt.Start(rig.NewBundle(t))
		pid := c.State().Pid
		wantSame(t, "pids", processesOf(c), []int{pid})
		wantSame(t, "stderr, which containerd merges in", c.Do("ps", "-f", "json").Stderr, "")
		c.Do("ps").Says("UID", "CMD", "sleep 3600")
		wantSame(t, "chosen columns", strings.Fields(rt.Do("ps", c.ID, "-o", "pid,comm", "-e").OK()), []string{"PID", "COMMAND", strconv.Itoa(pid), "sleep"})
		c.Do("ps", "--format", "xml").Exits(1).Says("format")
	})
}

type statsEvent struct {
	Type, ID string
	Data     types.Stats
}

func TestRuncEventsStats(t *testing.T) {
	likeRunc(t, func(t *testing.T, rt *rig.Runtime) {
		b := rig.NewBundle(t)
		b.Spec.Linux.Resources.Pids = &specs.LinuxPids{Limit: new(int64(50))}
		b.Spec.Linux.Resources.Memory = &specs.LinuxMemory{Limit: new(int64(64 << 20))}
		c := rt.Start(b)
		var event statsEvent
		c.Do("events", "--stats").JSON(&event)
		wantSame(t, "event", event.Type+" "+event.ID, "stats "+c.ID)
		wantSame(t, "pids limit", event.Data.Pids.Limit, 50)
		wantSame(t, "memory limit", event.Data.Memory.Usage.Limit, 64<<20)
		if event.Data.Pids.Current == 0 || event.Data.CPU.Usage.Total == 0 || event.Data.Memory.Usage.Usage == 0 {
			t.Errorf("a usage is missing from %+v", event.Data)
		}
		c.Do("events", "--interval", "0s").Exits(1).Says("interval")
		c.Stop()
		c.Do("events", "--stats").Exits(1).Says("not running")
	})
}

func TestRuncEventsStreamUntilTheContainerGoes(t *testing.T) {
	likeRunc(t, func(t *testing.T, rt *rig.Runtime) {
		b := rig.NewBundle(t)
		b.Spec.Linux.Resources.Memory = &specs.LinuxMemory{Limit: new(int64(32 << 20)), Swap: new(int64(32 << 20))}
		c := rt.Start(b)
		events := rig.Spawn(t, rt.Command("events", "--interval", "50ms", c.ID))
		rig.Eventually(t, "two reports", func() bool { return strings.Count(events.Stdout(), `"type":"stats"`) >= 2 })
		c.Exec("dd", "if=/dev/zero", "of=/dev/null", "bs=100M", "count=1").Exits(137)
		events.Await(`{"type":"oom","id":"` + c.ID + `"}`)
		c.Do("delete", "--force").OK()
		for line := range strings.Lines(events.Wait().OK()) {
			rig.Must(t, json.Unmarshal([]byte(line), new(statsEvent)))
		}
	})
}
