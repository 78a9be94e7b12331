package policy

import (
	"path/filepath"
	"slices"
	"testing"

	"github.com/bmatcuk/doublestar/v4"
)

func TestAWrittenPresetIsListedAndUsed(t *testing.T) {
	l := folder(t, map[string]string{"presets/npm.yml": v1 + "allow: old.example"})
	entries := []Destination{
		{Host: "*.mirror.example", Ports: PortRange{8443, 8443}, Preset: "npm"},
		{Host: "mirror.example", Methods: []string{"GET"}, Preset: "npm"},
	}
	file, err := l.WritePreset("npm", entries)
	must(t, err)

	preset, err := l.LoadPreset("npm")
	must(t, err)
	wantEqual(t, preset, Preset{Name: "npm", Source: filepath.Join(l.Dir, "presets/npm.yaml"), Entries: entries})
	names, err := l.PresetNames()
	must(t, err)
	wantEqual(t, names, []string{"cargo", "github-read", "npm", "pypi", "registries"})

	dev := load(t, l, "dev")
	wantEqual(t, dev.Network.Allow[len(dev.Network.Allow)-2:], entries)
	wantEqual(t, dev.HostFiles(), []string{file})
}

func TestAPresetsFileTakesThePlaceOfABuiltIn(t *testing.T) {
	l := folder(t, map[string]string{"presets/pypi.yaml": v1 + "allow: mirror.example", "p.yaml": v1 + "network: {allow: preset:pypi}"})
	wantEqual(t, entryTexts(load(t, l, "p").Network.Allow), []string{"mirror.example"})
}

func TestBadPresetsAreRefused(t *testing.T) {
	l := folder(t, map[string]string{"presets/go.yaml": v1 + "allow:\n- preset:go\n- https://a.example"})
	_, err := l.Load("dev")
	wantError(t, err, "go.yaml:3:3: allow: a preset can't include another", "go.yaml:4:3:")
	_, err = l.WritePreset("registries", nil)
	wantError(t, err, "change one of those")
	_, err = l.WritePreset("../default", nil)
	wantError(t, err, "is not a name")
}

func TestGitHubReadFetchesButNeverPushes(t *testing.T) {
	preset, err := Library{}.LoadPreset("github-read")
	must(t, err)
	for request, want := range map[[3]string]bool{
		{"GET", "github.com", "/o/r.git/info/refs"}:                       true,
		{"POST", "github.com", "/o/r.git/git-upload-pack"}:                true,
		{"POST", "github.com", "/o/r.git/git-receive-pack"}:               false,
		{"POST", "github.com", "/o/r/git-receive-pack/x/git-upload-pack"}: false,
		{"PUT", "api.github.com", "/repos/o/r/contents/x"}:                false,
	} {
		allowed := slices.ContainsFunc(preset.Entries, func(e Destination) bool {
			matches := func(pattern string) bool { return doublestar.MatchUnvalidated(pattern, request[2]) }
			return e.Host == request[1] && (e.Methods == nil || slices.Contains(e.Methods, request[0])) &&
				(e.Paths == nil || slices.ContainsFunc(e.Paths, matches))
		})
		if allowed != want {
			t.Errorf("%v: allowed is %v", request, allowed)
		}
	}
}
