package main

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// filesEndingIn returns the text of the tree's files, by path.
func filesEndingIn(t *testing.T, suffix string) map[string]string {
	t.Helper()
	files := map[string]string{}
	err := filepath.WalkDir(".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || !strings.HasSuffix(path, suffix) {
			return err
		}
		text, err := os.ReadFile(path)
		files[path] = string(text)
		return err
	})
	if err != nil || len(files) == 0 {
		t.Fatalf("found %d files that end in %s: %v", len(files), suffix, err)
	}
	return files
}

func TestTheTestsThatDocsCiteExist(t *testing.T) {
	defined := map[string]bool{}
	for _, source := range filesEndingIn(t, "_test.go") {
		for _, match := range regexp.MustCompile(`(?m)^func (\w+)\(`).FindAllStringSubmatch(source, -1) {
			defined[match[1]] = true
		}
	}
	for page, text := range filesEndingIn(t, ".md") {
		for _, match := range regexp.MustCompile("`((?:Test|Fuzz|Benchmark|Example)[A-Z]\\w+)`").FindAllStringSubmatch(text, -1) {
			if !defined[match[1]] {
				t.Errorf("%s cites %s, which doesn't exist", page, match[1])
			}
		}
	}
}

func TestLinksInDocsLeadSomewhere(t *testing.T) {
	for page, text := range filesEndingIn(t, ".md") {
		for _, match := range regexp.MustCompile(`\]\(([^):#]+)[)#]`).FindAllStringSubmatch(text, -1) {
			if _, err := os.Stat(filepath.Join(filepath.Dir(page), match[1])); err != nil {
				t.Errorf("%s: %v", page, err)
			}
		}
	}
}
