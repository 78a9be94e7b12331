package integration

import (
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/agentrun/agentrun/tests/rig"
)

func TestRuncErrorGoesToStderrAndTheJSONLog(t *testing.T) {
	likeRunc(t, func(t *testing.T, rt *rig.Runtime) {
		log := filepath.Join(rig.TempDir(t), "log")
		result := rt.With("--log", log, "--log-format", "json").Run(rig.NewBundle(t, "absent")).Exits(1)
		// Podman parses the whole log as one object.
		var entry struct {
			Level, Msg string
			Time       time.Time
		}
		rig.Do(t, "cat", log).JSON(&entry)
		if entry.Level != "error" || !strings.Contains(entry.Msg, "executable file not found") || entry.Time.IsZero() {
			t.Errorf("the log has %+v", entry)
		}
		wantSame(t, "stderr", result.Stderr, entry.Msg+"\n")
	})
}

func TestRuncTextLogIsAppendedTo(t *testing.T) {
	likeRunc(t, func(t *testing.T, rt *rig.Runtime) {
		log := filepath.Join(rig.TempDir(t), "log")
		for range 2 {
			rt.Do("--log", log, "state", "unknown").Exits(1).Says("does not exist")
		}
		if got := rig.ReadFile(t, log); !regexp.MustCompile(`^(time="[^"]+" level=error msg=".*does not exist.*"\n){2}$`).MatchString(got) {
			t.Errorf("the log has %q", got)
		}
	})
}

func TestRuncLogsOnlyWithDebugWhenAllIsWell(t *testing.T) {
	likeRunc(t, func(t *testing.T, rt *rig.Runtime) {
		log, b := filepath.Join(rig.TempDir(t), "log"), rig.NewBundle(t, "true")
		rt.With("--log", log).Run(b).Prints("")
		wantSame(t, "the log", rig.ReadFile(t, log), "")
		wantSame(t, "stderr", rt.With("--log", log, "--debug").Run(b).Exits(0).Stderr, "")
		rig.Do(t, "cat", log).Says("level=debug")
	})
}
