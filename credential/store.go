// Package credential obtains a sandbox's credentials on the host, keeps them
// in memory for as long as the sandbox lives, and then revokes them.
//
// Values lie in vaults: private folders on a tmpfs. Each container has a vault
// of its own for what is exposed to it. Those that share a network namespace,
// and so a gate, also share a vault for what the gate injects. A vault lists
// its holders as processes, so whoever finds one with no holder alive can
// revoke what is in it, whatever crashed and whenever.
package credential

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/agentrun/agentrun/internal/filelock"
)

// Store is the folder that holds a machine's vaults.
type Store struct {
	Dir string
}

func (s Store) vaultsDir() string { return filepath.Join(s.Dir, "vaults") }

// lock is held to add a vault, to list them, and to mount or unmount their tmpfs.
func (s Store) lock() (*os.File, error) {
	if err := os.MkdirAll(s.Dir, 0o700); err != nil {
		return nil, err
	}
	return filelock.Open(s.Dir, unix.LOCK_EX)
}

// ensureInMemory makes the vaults' folder, on a tmpfs of its own where /run
// is on a disk.
func (s Store) ensureInMemory() error {
	dir := s.vaultsDir()
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	var filesystem unix.Statfs_t
	if err := unix.Statfs(dir, &filesystem); err != nil {
		return fmt.Errorf("examine %s: %w", dir, err)
	}
	if filesystem.Type == unix.TMPFS_MAGIC {
		return nil
	}
	if unix.Mount("agentrun-credentials", dir, "tmpfs", unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOEXEC, "mode=0700") != nil {
		return fmt.Errorf("credentials are kept only in memory, but %s is not on a tmpfs and none can be mounted there; without root, point XDG_RUNTIME_DIR at one", dir)
	}
	return nil
}

// tidy undoes ensureInMemory once the last vault is gone.
func (s Store) tidy() error {
	lock, err := s.lock()
	if err != nil {
		return err
	}
	defer lock.Close()
	if vaults, err := s.vaults(); err != nil || len(vaults) > 0 {
		return err
	}
	err = os.Remove(s.vaultsDir())
	if errors.Is(err, unix.EBUSY) {
		if err = unix.Unmount(s.vaultsDir(), unix.MNT_DETACH); err == nil {
			err = os.Remove(s.vaultsDir())
		}
	}
	return ignoreAbsent(err)
}

// vaults lists the vaults. The caller holds the store's lock.
func (s Store) vaults() ([]vault, error) {
	entries, err := os.ReadDir(s.vaultsDir())
	vaults := make([]vault, len(entries))
	for i, entry := range entries {
		vaults[i] = vault(filepath.Join(s.vaultsDir(), entry.Name()))
	}
	return vaults, ignoreAbsent(err)
}

func (s Store) lockedVaults() ([]vault, error) {
	lock, err := s.lock()
	if err != nil {
		return nil, err
	}
	defer lock.Close()
	return s.vaults()
}

func ignoreAbsent(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
