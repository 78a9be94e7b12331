package integration

import (
	"bytes"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/agentrun/agentrun/tests/rig"
)

// filesWith returns the regular files under some folders that hold a text.
func filesWith(text string, roots ...string) (found []string) {
	for _, root := range roots {
		_ = fs.WalkDir(os.DirFS(root), ".", func(name string, _ fs.DirEntry, _ error) error {
			if name == "proc" || name == "sys" {
				return fs.SkipDir
			}
			path := root + "/" + name
			// A file's type is asked for afresh, since it may be a mount point.
			if info, err := os.Lstat(path); err == nil && info.Mode().IsRegular() && fileHas(path, text) {
				found = append(found, path)
			}
			return nil
		})
	}
	return found
}

func fileHas(path, text string) bool {
	content, _ := os.ReadFile(path)
	return bytes.Contains(content, []byte(text))
}

func memoryHas(t *testing.T, pid int, text string) bool {
	memory, err := os.Open(fmt.Sprintf("/proc/%d/mem", pid))
	rig.Must(t, err)
	defer memory.Close()
	for line := range strings.Lines(rig.ReadFile(t, fmt.Sprintf("/proc/%d/maps", pid))) {
		var start, end int64
		var permissions string
		if _, err := fmt.Sscanf(line, "%x-%x %s", &start, &end, &permissions); err != nil || permissions[0] != 'r' {
			continue
		}
		region := make([]byte, end-start)
		if n, _ := memory.ReadAt(region, start); bytes.Contains(region[:n], []byte(text)) {
			return true
		}
	}
	return false
}

// placesWith searches a running sandbox, and what the host keeps about it.
func placesWith(t *testing.T, text string, rt *rig.Runtime, b *rig.Bundle, c *rig.Container, log string) (places []string) {
	pid := c.State().Pid
	commandLines, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	for place, found := range map[string]bool{
		"environment": fileHas(fmt.Sprintf("/proc/%d/environ", pid), text),
		"files":       len(filesWith(text, fmt.Sprintf("/proc/%d/root", pid))) > 0,
		"memory":      memoryHas(t, pid, text),
		"output":      strings.Contains(c.Stdout()+c.Stderr()+c.Do("state").OK()+rt.Do("policy", "explain", c.ID).OK(), text),
		"argv":        slices.ContainsFunc(commandLines, func(path string) bool { return fileHas(path, text) }),
		"host":        fileHas(log, text) || len(filesWith(text, rt.Root, rt.DataDir, b.Dir)) > 0,
	} {
		if found {
			places = append(places, place)
		}
	}
	slices.Sort(places)
	return places
}

func TestAnInjectedValueIsNowhereInTheSandboxOrTheHostsRecords(t *testing.T) {
	t.Parallel()
	tokens, in := newTokenService(t), rig.NewInternet(t)
	api := in.Serve(in.Name("api"), tokens.guard(http.HandlerFunc(echoAuthorization)))
	log := filepath.Join(rig.TempDir(t), "log")
	rt := rig.NewRuntime(t).With("--debug", "--log", log)

	// The server echoes the header, and the shell keeps that in a file and in memory.
	b := rig.ShellBundle(t, `kept=$(probe http https://`+api.Name+` | tee /reply); echo "$API_TOKEN got $kept"; sleep 3600; :`)
	c := rt.WithPolicy(tokens.injectingPolicy(in, api.Name)).Start(b.Join(specs.NetworkNamespace, in.Namespace().Path))
	c.Await("agentrun-placeholder-api got Bearer " + strings.Repeat("*", len(tokens.token)))
	if places := placesWith(t, tokens.token, rt, b, c, log); len(places) > 0 {
		t.Errorf("the injected value is in: %v", places)
	}
	if places := placesWith(t, "Bearer ***", rt, b, c, log); !slices.Equal(places, []string{"files", "host", "memory", "output"}) {
		t.Errorf("the search finds the scrubbed reply only in: %v", places)
	}
	c.Shell("grep -rl 'PRIVATE KEY' /dev/agentrun").Exits(1)
	c.Do("delete", "--force").OK()
	if found := filesWith(tokens.token, "/run/agentrun-shared", rt.Root, rt.DataDir); len(found) > 0 {
		t.Errorf("after delete, the value is in %v", found)
	}

	b = rig.NewBundle(t)
	c = rt.WithPolicy(tokens.exposingPolicy()).Start(b)
	c.Exec("true").OK()
	if places := placesWith(t, tokens.token, rt, b, c, log); !slices.Equal(places, []string{"environment", "files", "memory"}) {
		t.Errorf("an exposed value is in %v, want it inside the sandbox alone", places)
	}
}
