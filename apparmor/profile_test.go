package apparmor

import (
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
)

func TestEqualRulesShareAName(t *testing.T) {
	one := Host{}.Profile(Rules{ReadOnly: []string{"/a", "/b"}})
	other := Host{}.Profile(Rules{ReadOnly: []string{"/b", "/a", "/b"}})
	if one != other {
		t.Errorf("order and repetition changed the profile:\n%s\n%s", one.Text, other.Text)
	}
}

func TestEveryDifferenceChangesTheName(t *testing.T) {
	paths := []string{"/a"}
	seen := map[string]string{}
	for difference, profile := range map[string]Profile{
		"none":               Host{}.Profile(Rules{}),
		"writable":           Host{}.Profile(Rules{Writable: paths}),
		"nothing writable":   Host{}.Profile(Rules{Writable: []string{}}),
		"executable":         Host{}.Profile(Rules{Executable: paths}),
		"nothing executable": Host{}.Profile(Rules{Executable: []string{}}),
		"read-only":          Host{}.Profile(Rules{ReadOnly: paths}),
		"masked":             Host{}.Profile(Rules{Masked: paths}),
		"tracing":            Host{}.Profile(Rules{Tracing: true}),
		"raw sockets":        Host{}.Profile(Rules{RawSockets: true}),
		"ABI":                Host{hasABI3: true}.Profile(Rules{}),
		"runtime's label":    Host{runtimeLabel: "podman"}.Profile(Rules{}),
	} {
		if other, taken := seen[profile.Name]; taken {
			t.Errorf("%q and %q are both named %s", difference, other, profile.Name)
		}
		seen[profile.Name] = difference
	}
}

func TestEscapingLeavesNoSyntaxAndLosesNothing(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 1000 {
		text := make([]byte, random.IntN(20))
		for i := range text {
			text[i] = byte(1 + random.IntN(255))
		}
		escaped := literal(string(text))
		if strings.ContainsAny(escaped, "\"*?[]{}^,@#\n ") {
			t.Fatalf("literal(%q) = %s", text, escaped)
		}
		if back, err := strconv.Unquote(`"` + escaped + `"`); err != nil || back != string(text) {
			t.Fatalf("literal(%q) = %s, which reads as %q, %v", text, escaped, back, err)
		}
	}
}

func TestOnlyAProfileChosenOnPurposeIsCustom(t *testing.T) {
	for name, want := range map[string]bool{
		"":                          false,
		"unconfined":                false,
		"docker-default":            false,
		"cri-containerd.apparmor.d": false,
		"containers-default-0.50.1": false,
		"crio-default":              false,
		"docker-default-strict":     true,
		"containers-default-ours":   true,
		"k8s-nginx":                 true,
	} {
		if got := IsCustom(name); got != want {
			t.Errorf("IsCustom(%q) = %v, want %v", name, got, want)
		}
	}
}
