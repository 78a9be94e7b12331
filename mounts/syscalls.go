package mounts

import (
	"errors"
	"fmt"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"
)

// The mount API, on handles. Nothing here takes a path that could be redirected.

func mountError(operation string, file *os.File, err error) error {
	if errors.Is(err, unix.ENOSYS) {
		err = fmt.Errorf("%w (hardened policies need Linux 5.14 or later)", err)
	}
	if err != nil {
		return &fs.PathError{Op: operation, Path: file.Name(), Err: err}
	}
	return nil
}

// restrictMount only ever adds restrictions, so it can't grant what the caller withheld.
func restrictMount(mount *os.File, attributes uint64, flags uint) error {
	err := unix.MountSetattr(int(mount.Fd()), "", unix.AT_EMPTY_PATH|flags, &unix.MountAttr{Attr_set: attributes})
	return mountError("restrict the mount at", mount, err)
}

// cloneTree returns a detached copy of a file or folder, with the mounts below it.
func cloneTree(file *os.File) (*os.File, error) {
	fd, err := unix.OpenTree(int(file.Fd()), "", unix.AT_EMPTY_PATH|unix.AT_RECURSIVE|unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC)
	if err != nil {
		return nil, mountError("clone", file, err)
	}
	return os.NewFile(uintptr(fd), file.Name()), nil
}

func attach(tree, point *os.File) error {
	err := unix.MoveMount(int(tree.Fd()), "", int(point.Fd()), "", unix.MOVE_MOUNT_F_EMPTY_PATH|unix.MOVE_MOUNT_T_EMPTY_PATH)
	return mountError("mount on", point, err)
}

// bindOnto mounts source on point, with any further restrictions.
func bindOnto(source, point *os.File, attributes uint64) error {
	tree, err := cloneTree(source)
	if err != nil {
		return err
	}
	defer tree.Close()
	if attributes != 0 {
		if err := restrictMount(tree, attributes, unix.AT_RECURSIVE); err != nil {
			return err
		}
	}
	return attach(tree, point)
}

// The sources by which sealing knows its own mounts, when it runs again in a
// container that was restored with them.
const (
	maskSource  = "agentrun-masks"
	tmpfsSource = "agentrun-tmpfs"
)

// newTmpfs returns a detached tmpfs. Options come in pairs of name and value.
func newTmpfs(source, label string, options ...string) (*os.File, error) {
	context, err := unix.Fsopen("tmpfs", unix.FSOPEN_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("fsopen tmpfs", err)
	}
	defer unix.Close(context)
	options = append(options, "source", source)
	if label != "" {
		options = append(options, "context", label)
	}
	for i := 0; i < len(options); i += 2 {
		if err := unix.FsconfigSetString(context, options[i], options[i+1]); err != nil {
			return nil, fmt.Errorf("set tmpfs option %s=%s: %w", options[i], options[i+1], err)
		}
	}
	if err := unix.FsconfigCreate(context); err != nil {
		return nil, os.NewSyscallError("create tmpfs", err)
	}
	fd, err := unix.Fsmount(context, unix.FSMOUNT_CLOEXEC, unix.MOUNT_ATTR_NOSUID|unix.MOUNT_ATTR_NODEV)
	if err != nil {
		return nil, os.NewSyscallError("fsmount tmpfs", err)
	}
	return os.NewFile(uintptr(fd), "tmpfs"), nil
}

// mountOf returns the ID of the mount that a file is on, and whether it is its top.
func mountOf(file *os.File) (id int, isTop bool, err error) {
	var stat unix.Statx_t
	err = unix.Statx(int(file.Fd()), "", unix.AT_EMPTY_PATH|unix.AT_SYMLINK_NOFOLLOW|unix.AT_STATX_DONT_SYNC, unix.STATX_MNT_ID, &stat)
	return int(stat.Mnt_id), stat.Attributes&unix.STATX_ATTR_MOUNT_ROOT != 0, mountError("stat", file, err)
}
