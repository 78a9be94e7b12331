package policy

import (
	"path/filepath"
	"testing"
)

func TestSelection(t *testing.T) {
	const secret = "credentials: {name: a, from: {file: /k}, env: A, expose: true}\n"
	l := folder(t, map[string]string{
		"open.yaml": v1 + "selectable: true", "heir.yaml": v1 + "extends: open",
		"uplink.yaml": v1 + "selectable: true\nnetwork: {uplink: host}",
		"team.yaml":   v1 + "selectable: true\nkubernetes_namespaces: [a]\n" + secret,
		"secret.yaml": v1 + secret, "nopods.yaml": v1 + "kubernetes_namespaces: []",
		"elsewhere/strict.yaml": v1, "elsewhere/own.yaml": v1,
	})
	ask := func(name string) map[string]string { return map[string]string{Annotation: name} }
	pod := func(namespace string) map[string]string {
		return map[string]string{"io.kubernetes.cri.container-type": "container", "io.kubernetes.cri.sandbox-namespace": namespace}
	}
	spoofing := pod("a")
	spoofing["io.kubernetes.pod.namespace"] = "b"
	elsewhere := func(name string) string { return filepath.Join(l.Dir, "elsewhere", name+".yaml") }

	for name, c := range map[string]struct {
		Request
		selects, refusal string
	}{
		"nothing asked":                  {Request{}, "default", ""},
		"pinned":                         {Request{Pinned: "compat"}, "compat", ""},
		"pinned, and asked for":          {Request{"dev", ask("dev")}, "dev", ""},
		"pinned by path, and asked for":  {Request{elsewhere("own"), ask("own")}, "own", ""},
		"pinned, and another asked for":  {Request{"strict", ask("default")}, "", `policy "strict" refuses the annotation io.agentrun.policy="default"`},
		"pinned, and its namesake asked": {Request{elsewhere("strict"), ask("strict")}, "", "pinned"},
		"a selectable built-in":          {Request{"", ask("strict")}, "strict", ""},
		"a selectable file":              {Request{"", ask("open")}, "open", ""},
		"selectable is not inherited":    {Request{"", ask("heir")}, "", "selectable: true"},
		"dev":                            {Request{"", ask("dev")}, "", "selectable: true"},
		"compat":                         {Request{"", ask("compat")}, "", "must be pinned"},
		"a path":                         {Request{"", ask(filepath.Join(l.Dir, "open.yaml"))}, "", "takes a name"},
		"a file's name":                  {Request{"", ask("open.yaml")}, "", "takes a name"},
		"dots":                           {Request{"", ask("..")}, "", "is not a name"},
		"an unknown name":                {Request{"", ask("nope")}, "", "no policy named"},
		"uplink host, pinned":            {Request{Pinned: "uplink"}, "uplink", ""},
		"uplink host, asked for":         {Request{"", ask("uplink")}, "", "unless it is pinned"},
		"a pod of a listed namespace":    {Request{"team", pod("a")}, "team", ""},
		"a pod of another":               {Request{"team", pod("b")}, "", `a pod in the namespace "b": add it to kubernetes_namespaces`},
		"a pod that claims two":          {Request{"team", spoofing}, "", `namespace "b"`},
		"a pod of none":                  {Request{"team", map[string]string{"io.kubernetes.cri.container-type": "sandbox"}}, "", "didn't give"},
		"a pod, and an empty list":       {Request{"nopods", pod("a")}, "", "kubernetes_namespaces"},
		"a pod, and no list":             {Request{"open", pod("a")}, "open", ""},
		"a pod, credentials and no list": {Request{"secret", pod("a")}, "", "refuses its credentials to a pod"},
		"credentials, and no pod":        {Request{Pinned: "secret"}, "secret", ""},
	} {
		t.Run(name, func(t *testing.T) {
			p, err := l.Select(c.Request)
			if c.refusal != "" {
				wantError(t, err, c.refusal)
				return
			}
			must(t, err)
			wantEqual(t, p.Name, c.selects)
		})
	}
}

func TestTheFallbackIsNotPinned(t *testing.T) {
	_, err := folder(t, map[string]string{"default.yaml": v1 + "network: {uplink: host}"}).Select(Request{})
	wantError(t, err, "unless it is pinned")
}

// BenchmarkSelect measures what every container's start pays.
func BenchmarkSelect(b *testing.B) {
	l := folder(b, nil)
	for _, name := range []string{"default", "strict", "dev"} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				p, err := l.Select(Request{Pinned: name})
				must(b, err)
				p.Digest()
			}
		})
	}
}
