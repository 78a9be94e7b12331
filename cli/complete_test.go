package cli

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestCompletionOffersCommandsFlagsAndIDs(t *testing.T) {
	root := t.TempDir()
	if err := os.Mkdir(filepath.Join(root, "job"), 0o700); err != nil {
		t.Fatal(err)
	}
	for typed, want := range map[string]string{
		"sta":                      "start state",
		"--debug policy expl":      "explain",
		"delete --f":               "--force",
		"--root " + root + " kill": "kill",
		"--root " + root + " ps j": "job",
		"--root " + root + " x j":  "",
		"run --bundle ":            "",
		"__":                       "",
	} {
		if got := strings.Join(completions(newApp(), strings.Split(typed, " "), "/nonexistent"), " "); got != want {
			t.Errorf("%q: got %q, want %q", typed, got, want)
		}
	}
}
