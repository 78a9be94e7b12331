package policy

import (
	"io/fs"
	"os"
	"path/filepath"
	"testing"
)

func TestFilesThatAnyoneCanChangeAreRefused(t *testing.T) {
	for name, c := range map[string]struct {
		path    string
		mode    fs.FileMode
		refusal string
	}{
		"the file":                      {"real/p.yaml", 0o666, "anyone can write it"},
		"its parent":                    {"base.yaml", 0o666, "base.yaml: anyone can write it"},
		"its preset":                    {"presets/ours.yaml", 0o666, "ours.yaml: anyone can write it"},
		"its folder":                    {"real", 0o777, "anyone can replace it through"},
		"a folder above":                {"..", 0o777, "anyone can replace it through"},
		"the folder of a link between":  {"links", 0o777, "anyone can replace it through"},
		"the policy folder, if sticky":  {".", 0o777 | fs.ModeSticky, "anyone can replace it through"},
		"the presets folder, if sticky": {"presets", 0o777 | fs.ModeSticky, "anyone can replace it through"},
		"another sticky folder is safe": {"real", 0o777 | fs.ModeSticky, ""},
		"a group may write":             {"real/p.yaml", 0o664, ""},
	} {
		t.Run(name, func(t *testing.T) {
			l := folder(t, map[string]string{
				"real/p.yaml": v1 + "extends: base\nnetwork: {allow: preset:ours}", "base.yaml": v1,
				"presets/ours.yaml": v1 + "allow: a.example", "links/x": "",
			})
			must(t, os.Symlink("../real/p.yaml", filepath.Join(l.Dir, "links/hop")))
			must(t, os.Symlink(filepath.Join(l.Dir, "links/hop"), filepath.Join(l.Dir, "p.yaml")))
			load(t, l, "p")

			must(t, os.Chmod(filepath.Join(l.Dir, c.path), c.mode))
			_, err := l.Load("p")
			if c.refusal == "" {
				must(t, err)
				return
			}
			wantError(t, err, c.refusal)
			if report := l.Check("p"); len(report.Errors) > 0 || len(report.Warnings) == 0 {
				t.Errorf("check should warn, and reports %v", report)
			}
		})
	}
}
