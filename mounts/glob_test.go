package mounts

import (
	"slices"
	"strings"
	"testing"
)

func TestGlob(t *testing.T) {
	files, err := openView(tree(t, "a/x.pem", "a/b/c/y.pem", "a/b/key", "a/up -> ..", "link -> a", "app/[id]/page", "proc/1/z.pem"))
	if err != nil {
		t.Fatal(err)
	}
	defer files.close()
	for pattern, want := range map[string]string{
		"/**/*.pem":          "/a/b/c/y.pem /a/x.pem",
		"/link/**/*.pem":     "/link/b/c/y.pem /link/x.pem",
		"/*/x.pem":           "/a/x.pem /link/x.pem",
		"/a/b/**":            "/a/b /a/b/c /a/b/c/y.pem /a/b/key",
		"/a/{x.pem,b/key}":   "/a/b/key /a/x.pem",
		"/{a,none}/b/*":      "/a/b/c /a/b/key",
		"/app/[id]/page":     "/app/[id]/page",
		`/app/\[id\]/p*`:     "/app/[id]/page",
		"/proc/*/z.pem":      "/proc/1/z.pem",
		"/a/x.pem/*":         "",
		"/missing/**/secret": "",
	} {
		got, _, err := files.glob(pattern, func(string) bool { return false })
		if slices.Sort(got); err != nil || strings.Join(got, " ") != want {
			t.Errorf("%s: got %q, %v, want %q", pattern, got, err, want)
		}
	}
}
