package policy

import (
	"encoding/json"
	"os"
	"strings"
	"testing"
)

func TestAPolicySurvivesYAMLAndJSON(t *testing.T) {
	awkward := folder(t, map[string]string{"p.yaml": v1 + `kubernetes_namespaces: []
filesystem: {read_write: [], masked: ["/a: b", "/#c", "/\"d\"", '/e\*']}
process: {deny_env: ["null", "ON", "1"]}
resources: {memory: 1234567890}`})
	for _, name := range []string{"default", "strict", "dev", "compat", "testdata/full.yaml", "p"} {
		p := load(t, awkward, name)
		if again := loadText(t, string(p.YAML())); again.Digest() != p.Digest() {
			t.Errorf("%s was written as:\n%s\nand read as:\n%s", name, p.YAML(), again.YAML())
		}
		data, err := json.Marshal(p)
		must(t, err)
		var stored Policy
		must(t, json.Unmarshal(data, &stored))
		wantEqual(t, &stored, p)
	}
}

// Checkpoints and running pods hold digests, so an upgrade must not change one.
func TestTheDigestIsStable(t *testing.T) {
	wantEqual(t, load(t, Library{}, "testdata/full.yaml").Digest(), "sha256:5da072f546eb5e287fd90a0eaba5b141b9c55d7dd1d37886bf0e455daadc453f")
}

func TestEveryLineOfAPolicyIsInItsDigest(t *testing.T) {
	data, err := os.ReadFile("testdata/full.yaml")
	must(t, err)
	full := loadText(t, string(data)).Digest()
	for line := range strings.Lines(string(data)) {
		if !strings.HasPrefix(line, "  ") {
			continue
		}
		shorter, err := folder(t, map[string]string{"p.yaml": strings.Replace(string(data), line, "", 1)}).Load("p")
		if err == nil && shorter.Digest() == full {
			t.Errorf("the digest is the same without %q", line)
		}
	}
}
