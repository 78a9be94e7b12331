package beneath

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"time"

	"golang.org/x/sys/unix"
)

// Entry is a file of any kind, as it was when it was looked up. It holds no
// descriptor of its own, and is usable while Root is open. A nil Entry is a
// file that doesn't exist.
type Entry struct {
	Root *Dir
	// Path is relative to Root.
	Path string
	unix.Stat_t
}

// Stat looks up one name in d, and returns nil if it isn't there.
func (d *Dir) Stat(name string) (*Entry, error) {
	entry := &Entry{Root: d, Path: name}
	err := unix.Fstatat(d.FD(), name, &entry.Stat_t, unix.AT_SYMLINK_NOFOLLOW)
	if errors.Is(err, unix.ENOENT) {
		return nil, nil
	}
	if err != nil {
		return nil, d.Wrap("stat", name, err)
	}
	return entry, nil
}

// Find looks up a path below d. It returns nil if the path isn't there, or
// could be reached only through a symlink.
func (d *Dir) Find(name string) (*Entry, error) {
	file, err := d.OpenFile(name, unix.O_PATH|unix.O_NOFOLLOW, 0)
	if errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.ELOOP) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	defer file.Close()
	entry := &Entry{Root: d, Path: name}
	return entry, d.Wrap("stat", name, unix.Fstat(int(file.Fd()), &entry.Stat_t))
}

// Kind returns one of the S_IF constants, or zero for nil.
func (e *Entry) Kind() uint32 {
	if e == nil {
		return 0
	}
	return e.Mode & unix.S_IFMT
}

// IsDir reports whether e is a directory.
func (e *Entry) IsDir() bool { return e.Kind() == unix.S_IFDIR }

// IsRegular reports whether e is a regular file.
func (e *Entry) IsRegular() bool { return e.Kind() == unix.S_IFREG }

// IsSymlink reports whether e is a symbolic link.
func (e *Entry) IsSymlink() bool { return e.Kind() == unix.S_IFLNK }

// IsSpecial reports whether e is a device, a FIFO or a socket.
func (e *Entry) IsSpecial() bool { return e != nil && !e.IsDir() && !e.IsRegular() && !e.IsSymlink() }

// Perm returns the nine permission bits.
func (e *Entry) Perm() uint32 { return e.Mode & 0o777 }

// Changed returns the inode's change time, which no program can set back.
func (e *Entry) Changed() time.Time { return time.Unix(e.Ctim.Unix()) }

// Open opens a regular file for reading.
func (e *Entry) Open() (*os.File, error) {
	// Without O_NONBLOCK, a FIFO put in the file's place would hang us.
	file, err := e.Root.OpenFile(e.Path, unix.O_RDONLY|unix.O_NONBLOCK|unix.O_NOCTTY, 0)
	if err != nil {
		return nil, err
	}
	info, err := file.Stat()
	if err == nil && !info.Mode().IsRegular() {
		err = fmt.Errorf("%s is not a regular file", file.Name())
	}
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

// Target returns what a symlink points to.
func (e *Entry) Target() (string, error) {
	buffer := make([]byte, unix.PathMax)
	var length int
	err := e.At("read link", func(parent *Dir, name string) (err error) {
		length, err = unix.Readlinkat(parent.FD(), name, buffer)
		return err
	})
	if err != nil {
		return "", err
	}
	return string(buffer[:length]), nil
}

// CopyTo writes a file's content, or a symlink's target, to w.
func (e *Entry) CopyTo(w io.Writer) error {
	if e.IsSymlink() {
		target, err := e.Target()
		if err == nil {
			_, err = io.WriteString(w, target)
		}
		return err
	}
	file, err := e.Open()
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = io.CopyN(w, file, e.Size)
	if errors.Is(err, io.EOF) {
		return fmt.Errorf("%s changed while it was read", file.Name())
	}
	return err
}

// At calls do with the entry's directory and its name there.
func (e *Entry) At(op string, do func(parent *Dir, name string) error) error {
	parent, err := e.Root.Sub(path.Dir(e.Path))
	if err != nil {
		return err
	}
	defer parent.Close()
	return e.Root.Wrap(op, e.Path, do(parent, path.Base(e.Path)))
}
