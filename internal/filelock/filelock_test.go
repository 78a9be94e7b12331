package filelock

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"
)

func TestALockExcludesOthersUntilItIsClosed(t *testing.T) {
	dir := t.TempDir()
	first, err := Open(dir, unix.LOCK_EX)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := Open(dir, unix.LOCK_SH|unix.LOCK_NB); !errors.Is(err, unix.EWOULDBLOCK) {
		t.Errorf("while it is held: %v", err)
	}
	first.Close()
	second, err := Open(dir, unix.LOCK_EX|unix.LOCK_NB)
	if err != nil {
		t.Fatalf("afterwards: %v", err)
	}
	second.Close()
}

func TestALockOnWhatHasLeftItsPathDoesNotCount(t *testing.T) {
	path := filepath.Join(t.TempDir(), "file")
	file, err := os.Create(path)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	for _, change := range []struct {
		name string
		make func() error
	}{
		{"removed", func() error { return os.Remove(path) }},
		{"replaced", func() error { return os.WriteFile(path, nil, 0o600) }},
	} {
		if err := change.make(); err != nil {
			t.Fatal(err)
		}
		if err := Lock(int(file.Fd()), path, unix.LOCK_EX); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("%s: %v", change.name, err)
		}
	}
}
