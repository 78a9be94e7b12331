package layer

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/agentrun/agentrun/session/internal/beneath"
)

// Mount is an overlay to be mounted.
type Mount struct {
	// Stack's top layer takes the writes.
	Stack Stack
	// Host is the directory that the overlay stands in for. The overlay takes
	// the restrictions of its mount.
	Host *beneath.Dir
	// Work is an empty directory on the top layer's filesystem.
	Work *beneath.Dir
	// Volatile makes the overlay ignore requests to sync.
	Volatile bool
}

// At mounts the overlay.
func (m Mount) At(target string) error {
	// Handles keep the options short, and free of names that need escaping.
	var lower []string
	for _, root := range m.Stack.roots()[1:] {
		lower = append(lower, root.Handle())
	}
	// With an index or metacopy, a layer would be tied to one stack.
	options := fmt.Sprintf("lowerdir=%s,upperdir=%s,workdir=%s,index=off,metacopy=off",
		strings.Join(lower, ":"), m.Stack.Layers[0].Handle(), m.Work.Handle())
	if m.Stack.Marks == UserMarks {
		options += ",userxattr"
	} else {
		options += ",redirect_dir=on"
	}
	if m.Volatile {
		options += ",volatile"
	}
	var host unix.Statfs_t
	if err := unix.Fstatfs(m.Host.FD(), &host); err != nil {
		return m.Host.Wrap("inspect", ".", err)
	}
	// These three have the same values as their MS_ namesakes.
	flags := uintptr(host.Flags) & (unix.ST_NOSUID | unix.ST_NODEV | unix.ST_NOEXEC)
	if err := unix.Mount("agentrun", target, "overlay", flags, options); err != nil {
		return fmt.Errorf("mount an overlay of %s: %w", m.Host.Name(), err)
	}
	// Nothing that a container mounts inside it may spread to its other users.
	if err := unix.Mount("", target, "", unix.MS_PRIVATE, ""); err != nil {
		return fmt.Errorf("make the overlay of %s private: %w", m.Host.Name(), err)
	}
	return nil
}

// Unmount removes an overlay and its mount point, if they exist. Removing the
// mount point also detaches the overlay in every other mount namespace, be it
// the one that mounted it or one that was copied from that.
func Unmount(target string) error {
	unmountErr := unix.Unmount(target, unix.MNT_DETACH|unix.UMOUNT_NOFOLLOW)
	err := os.Remove(target)
	if errors.Is(err, unix.EBUSY) {
		return fmt.Errorf("unmount %s: %w", target, errors.Join(unmountErr, err))
	}
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.EROFS) && !IsMounted(target) {
		return nil
	}
	return err
}

// CheckUpper reports why a directory's filesystem can't hold an upper layer.
// The kernel says no more than EINVAL, or mounts and then misbehaves.
func CheckUpper(dir *beneath.Dir, marks Marks) error {
	var filesystem unix.Statfs_t
	if err := unix.Fstatfs(dir.FD(), &filesystem); err != nil {
		return dir.Wrap("inspect", ".", err)
	}
	switch uint32(filesystem.Type) {
	case unix.OVERLAYFS_SUPER_MAGIC:
		return errors.New("it is on an overlay itself")
	case unix.NFS_SUPER_MAGIC, unix.CIFS_SUPER_MAGIC, unix.SMB2_SUPER_MAGIC, unix.V9FS_MAGIC:
		return errors.New("it is on a network filesystem")
	}
	if filesystem.Flags&unix.ST_RDONLY != 0 {
		return errors.New("it is read-only")
	}
	if _, err := unix.Fgetxattr(dir.FD(), marks.opaque(), nil); errors.Is(err, unix.ENOTSUP) {
		return fmt.Errorf("its filesystem has no %s extended attributes", marks)
	}
	return nil
}

// IsMounted reports whether an overlay is mounted at target.
func IsMounted(target string) bool {
	var filesystem unix.Statfs_t
	return unix.Statfs(target, &filesystem) == nil && filesystem.Type == unix.OVERLAYFS_SUPER_MAGIC
}
