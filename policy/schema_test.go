package policy

import (
	"encoding/json"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

type schemaNode struct {
	Description string
	Properties  map[string]schemaNode
	AnyOf       []schemaNode
}

// settings returns the dotted name of each field in the published schema,
// other than those that only hold more fields.
func settings(t *testing.T) []string {
	data, err := Schema()
	must(t, err)
	var root schemaNode
	must(t, json.Unmarshal(data, &root))
	found := map[string]bool{}
	var walk func(name string, n schemaNode)
	walk = func(name string, n schemaNode) {
		for _, alternative := range n.AnyOf {
			walk(name, alternative)
		}
		for key, property := range n.Properties {
			// An entry of deny has the fields of one of allow, where host is the entry itself.
			if key == "replace" || key == "host" || name == "network.deny" {
				continue
			}
			if name != "network.allow" {
				delete(found, name)
			}
			found[joinField(name, key)] = true
			if property.Description == "" {
				t.Errorf("%s has no description", joinField(name, key))
			}
			walk(joinField(name, key), property)
		}
	}
	walk("", root)
	return slices.Sorted(maps.Keys(found))
}

// An end-to-end test names its fields in a comment: "// Covers: a.b c.d".
func TestEveryFieldHasAnEndToEndTest(t *testing.T) {
	fields, covered := settings(t), map[string]bool{}
	claim := regexp.MustCompile(`(?m)^// Covers: (.*)$`)
	must(t, filepath.WalkDir("../integration", func(file string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(file, "_test.go") {
			return err
		}
		source, err := os.ReadFile(file)
		for _, match := range claim.FindAllStringSubmatch(string(source), -1) {
			for _, field := range strings.Fields(match[1]) {
				covered[field] = true
			}
		}
		return err
	}))
	for _, field := range fields {
		if !covered[field] {
			t.Errorf(`no test under integration/ says "// Covers: %s"`, field)
		}
	}
}

func TestTheReferenceHasEveryField(t *testing.T) {
	page, err := os.ReadFile("../docs/policy.md")
	must(t, err)
	for _, field := range settings(t) {
		if !strings.Contains(string(page), "`"+field+"`") {
			t.Errorf("docs/policy.md doesn't describe `%s`", field)
		}
	}
}

// An example is a block of YAML. One that begins with "# FILE" has that name.
func TestTheReferencesExamplesLoad(t *testing.T) {
	page, err := os.ReadFile("../docs/policy.md")
	must(t, err)
	files := map[string]string{}
	for i, block := range regexp.MustCompile("(?s)```yaml\n(?:# (\\S+\\.yaml)\n)?(.*?)```").FindAllStringSubmatch(string(page), -1) {
		if block[1] == "" {
			block[1] = strings.Repeat("x", i+1) + ".yaml"
		}
		files[block[1]] = block[2]
	}
	if len(files) < 3 {
		t.Fatalf("found only %d examples", len(files))
	}
	l := folder(t, files)
	for file, text := range files {
		if name, ok := strings.CutPrefix(strings.TrimSuffix(file, ".yaml"), "presets/"); ok {
			_, err = l.LoadPreset(name)
		} else {
			_, err = l.Load(name)
		}
		if err != nil {
			t.Errorf("%s\n%v", text, err)
		}
	}
}
