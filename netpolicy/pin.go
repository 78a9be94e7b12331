package netpolicy

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/agentrun/agentrun/netpolicy/internal/netns"
)

func (f *folder) pinPath() string { return filepath.Join(f.path, "namespace") }

// pin keeps the namespace, and so the kernel's tallies, past the exit of its
// last process. A rootless runtime can't mount, and goes without.
func (f *folder) pin(namespace *netns.Handle) error {
	var stat unix.Statfs_t
	if unix.Statfs(f.pinPath(), &stat) == nil && stat.Type == unix.NSFS_MAGIC {
		return nil
	}
	if err := os.WriteFile(f.pinPath(), nil, 0o600); err != nil {
		return err
	}
	err := unix.Mount(fmt.Sprintf("/proc/self/fd/%d", namespace.File.Fd()), f.pinPath(), "", unix.MS_BIND, "")
	if err != nil && !errors.Is(err, unix.EPERM) {
		return fmt.Errorf("keep the network namespace at %s: %w", f.pinPath(), err)
	}
	return nil
}

// remove removes the folder and its pin.
func (f *folder) remove() error {
	// If this fails and there is a pin, so does the removal.
	_ = unix.Unmount(f.pinPath(), unix.MNT_DETACH|unix.UMOUNT_NOFOLLOW)
	return os.RemoveAll(f.path)
}

// reach opens the namespace. It returns nil if the namespace has gone.
func (f *folder) reach(t *ticket, members []member) *netns.Handle {
	paths := []string{f.pinPath(), t.JoinedPath}
	for _, m := range members {
		paths = append(paths, namespacePath(m.Init.PID))
	}
	for _, path := range paths {
		namespace, err := netns.Open(path)
		if err != nil {
			continue
		}
		if cookie, err := namespace.Cookie(); err == nil && cookie == t.Cookie {
			return namespace
		}
		namespace.Close()
	}
	return nil
}

func namespacePath(pid int) string { return fmt.Sprintf("/proc/%d/ns/net", pid) }
