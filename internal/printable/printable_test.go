package printable

import "testing"

func TestLineEscapesWhatATerminalActsOn(t *testing.T) {
	for text, want := range map[string]string{
		"naïve 名前":    "naïve 名前",
		"a\x1b[2Jb":   `a\x1b[2Jb`,
		"two\nlines":  `two\nlines`,
		"\u202egnp.x": `\u202egnp.x`,
		"\x9b31m":     `\x9b31m`,
		"\u009b31m":   `\u009b31m`,
	} {
		if got := Line(text); got != want {
			t.Errorf("Line(%q) = %q, want %q", text, got, want)
		}
	}
}
