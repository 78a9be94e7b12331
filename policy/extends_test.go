package policy

import (
	"os"
	"path/filepath"
	"testing"
)

func TestScalarsReplaceAndListsAdd(t *testing.T) {
	l := folder(t, map[string]string{
		"base.yaml":  v1 + "selectable: true\nfilesystem: {masked: [/a, /b], tmpfs: [/t]}\nresources: {pids: 9, cpus: 2}\nnetwork: {proxy: proxy.example.com:8080}",
		"child.yaml": v1 + "extends: base\nfilesystem: {masked: [/b/, /c], tmpfs: {replace: [/u]}}\nresources: {pids: 20}\nnetwork: {proxy: ''}",
	})
	p := load(t, l, "child")
	wantEqual(t, p.Filesystem, Filesystem{Masked: []string{"/a", "/b", "/c"}, Tmpfs: []string{"/u"}, Proc: ProcFiltered})
	wantEqual(t, p.Resources, Resources{Pids: 20, CPUs: 2})
	wantEqual(t, p.Network.Proxy, "")
	wantEqual(t, p.Selectable, false)
	wantEqual(t, p.Sources, []string{filepath.Join(l.Dir, "child.yaml"), filepath.Join(l.Dir, "base.yaml")})
}

func TestAnEmptyRestrictingListStaysPresent(t *testing.T) {
	p := loadText(t, v1+"extends: strict\nfilesystem: {read_write: {replace: []}}\nprocess: {allow_exec: []}")
	wantEqual(t, p.Filesystem.ReadWrite, []string{})
	wantEqual(t, p.Process.AllowExec, []string{})
}

func TestAFileCanStandInForABuiltInAndExtendIt(t *testing.T) {
	l := folder(t, map[string]string{
		"default.yaml":     v1 + "extends: ./shared/base.yaml\nfilesystem: {masked: /site}",
		"shared/base.yaml": v1 + "extends: default\nfilesystem: {masked: /shared}",
		"team.yaml":        v1,
	})
	wantEqual(t, load(t, l, "default").Filesystem.Masked, []string{"/shared", "/site"})
	wantEqual(t, load(t, l, "team").Filesystem.Masked, []string{"/shared", "/site"})
	wantEqual(t, load(t, l, "strict"), load(t, Library{}, "strict"))
}

func TestAParentsPathStartsWhereTheFileReallyIs(t *testing.T) {
	repo := folder(t, map[string]string{"a.yaml": v1 + "extends: base.yaml", "base.yaml": v1 + "resources: {pids: 7}"})
	l := folder(t, nil)
	must(t, os.Symlink(filepath.Join(repo.Dir, "a.yaml"), filepath.Join(l.Dir, "a.yaml")))
	wantEqual(t, load(t, l, "a").Resources.Pids, int64(7))
}

func TestBrokenLineagesAreRefused(t *testing.T) {
	l := folder(t, map[string]string{
		"a.yaml": v1 + "extends: b", "b.yaml": v1 + "extends: a", "self.yaml": v1 + "extends: ./self.yaml",
		"typo.yaml": v1 + "extends: strcit\nfilesystem: {masked: x}", "gone.yaml": v1 + "extends: ./nothing.yaml",
		"twice.yaml": v1, "twice.yml": v1,
		"bad.yaml": v1 + "nonsense: 1", "heir.yaml": v1 + "extends: bad",
		"repo/child.yaml": v1 + "extends: near", "repo/near.yaml": v1,
		"folder.yaml/x": "",
	})
	must(t, os.Symlink("nowhere", filepath.Join(l.Dir, "strict.yaml")))
	for name, phrases := range map[string][]string{
		"a":                        {"b.yaml:2:10: extends: a cycle: a extends b extends a"},
		"self":                     {"self.yaml:2:10: extends: a cycle"},
		"typo":                     {"typo.yaml:2:10:", `did you mean "strict"?`, "typo.yaml:3:22:"},
		"gone":                     {"gone.yaml:2:10:", "nothing.yaml: the file is missing"},
		"twice":                    {"twice.yaml and", "twice.yml exist"},
		"heir":                     {"bad.yaml:2:1: unknown field"},
		"folder":                   {"not a regular file"},
		"strict":                   {"strict.yaml: the file is missing"},
		"defualt":                  {`no policy named "defualt"`, `did you mean "default"?`},
		"a b":                      {"is not a name"},
		l.Dir + "/repo/child.yaml": {"write ./near.yaml"},
	} {
		t.Run(filepath.Base(name), func(t *testing.T) {
			p, err := l.Load(name)
			wantError(t, err, phrases...)
			if p != nil {
				t.Error("a policy came with the error")
			}
		})
	}
}
