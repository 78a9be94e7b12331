package integration

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/agentrun/agentrun/tests/rig"
)

// answers maps the probe's arguments to what it says: "ok", or an errno's name.
type answers map[string]string

// askKernel runs each probe as part of the first process, and again in an exec.
func askKernel(t *testing.T, rt *rig.Runtime, b *rig.Bundle, probes answers) map[string]answers {
	t.Helper()
	const end = "that is all"
	var script strings.Builder
	for _, probe := range slices.Sorted(maps.Keys(probes)) {
		fmt.Fprintf(&script, "printf '%%s=' '%s'; probe %s || [ $? = 1 ] || echo killed\n", probe, probe)
	}
	b.Spec.Process.Args = []string{"sh", "-c", script.String() + "echo " + end + "; exec sleep 3600"}
	c := rt.Start(b)
	c.Await(end)
	got := map[string]answers{}
	for way, output := range map[string]string{"the first process": c.Stdout(), "an exec": c.Shell(script.String()).OK()} {
		got[way] = answers{}
		for line := range strings.Lines(output) {
			if probe, said, found := strings.Cut(line, "="); found {
				got[way][probe] = strings.TrimSuffix(strings.Fields(said)[0], ":")
			}
		}
	}
	return got
}

// hold wants these answers, by every way in.
func (want answers) hold(t *testing.T, rt *rig.Runtime, b *rig.Bundle) {
	t.Helper()
	for way, got := range askKernel(t, rt, b, want) {
		for probe := range want {
			if got[probe] != want[probe] {
				t.Errorf("in %s, `probe %s` got %q, want %s", way, probe, got[probe], want[probe])
			}
		}
	}
}

// differ wants other answers, which shows that the filter gave these.
func (filtered answers) differ(t *testing.T, rt *rig.Runtime, b *rig.Bundle) {
	t.Helper()
	for way, got := range askKernel(t, rt, b, filtered) {
		for probe := range filtered {
			if got[probe] == filtered[probe] || got[probe] == "" {
				t.Errorf("in %s of the control, `probe %s` got %q too", way, probe, got[probe])
			}
		}
	}
}

func engineSeccomp(t *testing.T, engine string) *specs.LinuxSeccomp {
	t.Helper()
	var profile specs.LinuxSeccomp
	rig.Must(t, json.Unmarshal([]byte(rig.ReadFile(t, "../seccomp/testdata/"+engine+".json")), &profile))
	return &profile
}

// seccompRoutes are bundles that take each route to their filters. The policy
// must list /bin/sh in process.hooks.
var seccompRoutes = map[string]func(*testing.T, *specs.Spec){
	"no profile":       func(*testing.T, *specs.Spec) {},
	"Docker's profile": func(t *testing.T, spec *specs.Spec) { spec.Linux.Seccomp = engineSeccomp(t, "docker") },
	"Podman's profile": func(t *testing.T, spec *specs.Spec) { spec.Linux.Seccomp = engineSeccomp(t, "podman") },
	"a profile that stays late": func(_ *testing.T, spec *specs.Spec) {
		spec.Linux.Seccomp = &specs.LinuxSeccomp{DefaultAction: specs.ActAllow, Flags: []specs.LinuxSeccompFlag{specs.LinuxSeccompFlagLog}}
	},
	"a hook": func(_ *testing.T, spec *specs.Spec) { spec.Hooks = &specs.Hooks{CreateContainer: shellHook("true")} },
	"a hook and Docker's profile": func(t *testing.T, spec *specs.Spec) {
		spec.Hooks, spec.Linux.Seccomp = &specs.Hooks{CreateContainer: shellHook("true")}, engineSeccomp(t, "docker")
	},
}

// onEveryRoute runs a test with a new bundle for each route.
func onEveryRoute(t *testing.T, test func(*testing.T, *rig.Bundle)) {
	for name, shape := range seccompRoutes {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := rig.NewBundle(t)
			shape(t, b.Spec)
			test(t, b)
		})
	}
}
