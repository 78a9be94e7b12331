package layer

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// RemoveAll is [os.RemoveAll] for a tree in the store that may hold
// directories closed to their owner, as overlayfs's work directory does.
func RemoveAll(name string) error {
	if err := os.RemoveAll(name); !errors.Is(err, fs.ErrPermission) {
		return err
	}
	// What can't be opened up is reported by the second attempt.
	_ = filepath.WalkDir(name, func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			_ = os.Chmod(name, 0o700)
		}
		return nil
	})
	return os.RemoveAll(name)
}
