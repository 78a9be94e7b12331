package integration

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/opencontainers/runtime-spec/specs-go"
	"github.com/opencontainers/runtime-spec/specs-go/features"

	"github.com/agentrun/agentrun/tests/rig"
)

// likeRunc runs a test against agentrun and against runc, which shows that what
// it expects is runc's behaviour.
func likeRunc(t *testing.T, test func(t *testing.T, rt *rig.Runtime)) {
	t.Parallel()
	t.Run("agentrun", func(t *testing.T) { test(t, rig.NewRuntime(t)) })
	t.Run("runc", func(t *testing.T) { test(t, rig.NewRunc(t)) })
}

func wantSame[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

// wantOneLineError checks how every bad request must end.
func wantOneLineError(t *testing.T, result rig.Result, phrases ...string) {
	t.Helper()
	result.Exits(1).Says(phrases...)
	if result.Stdout != "" || strings.Count(result.Stderr, "\n") != 1 {
		t.Errorf("want one line on stderr, and nothing else, from %s", result)
	}
}

func readPidFile(t *testing.T, path string) int {
	t.Helper()
	pid, err := strconv.Atoi(rig.ReadFile(t, path)) // Engines allow no newline.
	rig.Must(t, err)
	return pid
}

func TestRuncEveryFlagIsOffered(t *testing.T) {
	t.Parallel()
	ours, runc := rig.NewRuntime(t), rig.NewRunc(t)
	flagsOf := func(rt *rig.Runtime, verb string) []string {
		_, options, _ := strings.Cut(rt.Do(append(strings.Fields(verb), "--help")...).OK(), "OPTIONS:")
		var flags []string
		for _, match := range regexp.MustCompile(`(?m)(?:^ +|, )(--?[a-z][a-z0-9-]*)`).FindAllStringSubmatch(options, -1) {
			flags = append(flags, match[1])
		}
		return flags
	}
	for _, verb := range []string{"", "checkpoint", "create", "delete", "events", "exec", "list", "ps", "restore", "run", "spec", "update"} {
		want, got := flagsOf(runc, verb), flagsOf(ours, verb)
		if len(want) == 0 {
			t.Errorf("found no flags in the help of runc %s", verb)
		}
		for _, flag := range want {
			if !slices.Contains(got, flag) {
				t.Errorf("agentrun %s lacks %s", verb, flag)
			}
		}
	}
}

func TestRuncVersionReadsAsDockerExpects(t *testing.T) {
	t.Parallel()
	version := rig.NewRuntime(t).Do("--version").OK()
	if !regexp.MustCompile(`^agentrun version \d+\.\d+\.\d+\S*\ncommit: \S+\nspec: `).MatchString(version) {
		t.Errorf("unexpected form:\n%s", version)
	}
	// Docker takes the last line that has the word.
	wantSame(t, "uses of the word version", strings.Count(version, "version"), 1)
}

func TestRuncFeaturesAreRuncs(t *testing.T) {
	t.Parallel()
	var got, want features.Features
	rig.NewRuntime(t).Do("features").JSON(&got)
	rig.NewRunc(t).Do("features").JSON(&want)
	got.Annotations, want.Annotations = nil, nil
	want.PotentiallyUnsafeConfigAnnotations = append(want.PotentiallyUnsafeConfigAnnotations, "io.agentrun.")
	wantSame(t, "features", got, want)
}

func TestRuncSpecIsRuncs(t *testing.T) {
	t.Parallel()
	specOf := func(rt *rig.Runtime, flags ...string) (spec specs.Spec) {
		dir := rig.TempDir(t)
		rt.Do(append([]string{"spec", "--bundle", dir}, flags...)...).Prints("")
		rig.Do(t, "cat", filepath.Join(dir, "config.json")).JSON(&spec)
		spec.Hostname = ""
		slices.SortFunc(spec.Linux.Namespaces, func(a, b specs.LinuxNamespace) int { return strings.Compare(string(a.Type), string(b.Type)) })
		return spec
	}
	ours, runc := rig.NewRuntime(t), rig.NewRunc(t)
	wantSame(t, "spec", specOf(ours), specOf(runc))

	// Unlike runc's, the rootless spec has the network namespace that the default policy requires.
	rootless, network := specOf(ours, "--rootless"), specs.LinuxNamespace{Type: specs.NetworkNamespace}
	for _, want := range append(specOf(runc, "--rootless").Linux.Namespaces, network) {
		if !slices.Contains(rootless.Linux.Namespaces, want) {
			t.Errorf("the rootless spec has no %s namespace", want.Type)
		}
	}
}

func TestRuncSpecRunsAndIsNeverOverwritten(t *testing.T) {
	likeRunc(t, func(t *testing.T, rt *rig.Runtime) {
		b := rig.NewBundle(t)
		config := filepath.Join(b.Dir, "config.json")
		rt.Do("spec", "-b", b.Dir).OK()
		before := rig.ReadFile(t, config)
		rt.Do("spec", "-b", b.Dir).Exits(1).Says("exists")
		wantSame(t, "config.json", rig.ReadFile(t, config), before)

		rig.Do(t, "cat", config).JSON(b.Spec)
		b.Spec.Process.Terminal, b.Spec.Process.Args = false, []string{"echo", "hello"}
		rt.Run(b).Prints("hello")
	})
}

func TestRuncBundleDefaultsToTheWorkingDirectoryAndIsNotEdited(t *testing.T) {
	likeRunc(t, func(t *testing.T, rt *rig.Runtime) {
		b := rig.NewBundle(t, "cat", "/data/note").Bind("beside", "/data")
		rig.WriteFile(t, filepath.Join(b.Dir, "beside/note"), "relative to the bundle")
		config := filepath.Join(b.Save(), "config.json")
		before := rig.ReadFile(t, config)
		cmd := rt.Command("run", "here")
		cmd.Dir = b.Dir
		rig.Spawn(t, cmd).Wait().Prints("relative to the bundle")

		wantSame(t, "config.json", rig.ReadFile(t, config), before)
		entries, err := os.ReadDir(b.Dir)
		rig.Must(t, err)
		wantSame(t, "entries in the bundle", len(entries), 3)
	})
}
