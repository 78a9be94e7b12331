package hostfiles

import "testing"

func TestProtectedMatchesAtAnyDepth(t *testing.T) {
	for name, want := range map[string]bool{
		".git/hooks":                      true,
		"a/b/.git/hooks/pre-commit":       true,
		"x.code-workspace":                true,
		"sub/.claude/settings.local.json": true,
		".VSCode/tasks.json":              true,
		".git":                            false,
		".git/objects/ab":                 false,
		".claude/notes.md":                false,
		"hooks/pre-commit":                false,
		"my.envrc":                        false,
	} {
		if _, got := Protected(name); got != want {
			t.Errorf("Protected(%q) = %t, want %t", name, got, want)
		}
	}
}
