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

func TestJSONEscapesWhatTheEncoderLeaves(t *testing.T) {
	got := JSON("{\n\t\"a\": \"é\x7f\u009b\u202e\U000e0001\"}")
	if want := "{\n\t" + `"a": "é\u007f\u009b\u202e\udb40\udc01"}`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
