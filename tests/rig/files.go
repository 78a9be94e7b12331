package rig

import (
	"os"
	"path/filepath"
	"testing"
)

// WriteFile writes a file, making the folders above it, and returns its path.
func WriteFile(t testing.TB, path, content string) string {
	t.Helper()
	Must(t, os.MkdirAll(filepath.Dir(path), 0o755))
	Must(t, os.WriteFile(path, []byte(content), 0o644))
	return path
}

// ReadFile returns a file's content.
func ReadFile(t testing.TB, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	Must(t, err)
	return string(content)
}

// Tree returns a new folder that holds the given files, by relative path.
func Tree(t testing.TB, files map[string]string) string {
	t.Helper()
	dir := TempDir(t)
	for name, content := range files {
		WriteFile(t, filepath.Join(dir, name), content)
	}
	return dir
}
