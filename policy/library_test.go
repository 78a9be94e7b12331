package policy

import "testing"

func TestBuiltInsLoad(t *testing.T) {
	for _, name := range []string{"default", "strict", "dev", "compat"} {
		p, err := Library{}.Load(name)
		if err != nil {
			t.Fatal(err)
		}
		t.Logf("%s", p.YAML())
	}
}
