package beneath

import (
	"bytes"
	"errors"
	"io"
	"os"

	"golang.org/x/sys/unix"
)

// ReadAll returns what [Entry.CopyTo] writes. The caller has checked Size.
func (e *Entry) ReadAll() ([]byte, error) {
	content := bytes.NewBuffer(make([]byte, 0, e.Size+bytes.MinRead))
	err := e.CopyTo(content)
	return content.Bytes(), err
}

// SameContent reports whether a and b are of one kind and hold the same
// bytes, target or device number. It says nothing of what is in directories.
func SameContent(a, b *Entry) (bool, error) {
	switch {
	case a.Kind() != b.Kind():
		return false, nil
	case a == nil || a.IsDir():
		return true, nil
	case a.IsSpecial():
		return a.Rdev == b.Rdev, nil
	case a.Size != b.Size:
		return false, nil
	case a.IsSymlink():
		first, err := a.Target()
		if err != nil {
			return false, err
		}
		second, err := b.Target()
		return first == second, err
	}
	file, err := a.Open()
	if err != nil {
		return false, err
	}
	defer file.Close()
	err = b.CopyTo(&comparer{with: file})
	if errors.Is(err, errDiffers) {
		return false, nil
	}
	return err == nil, err
}

var errDiffers = errors.New("content differs")

// comparer is a writer that fails once it is given other bytes than it reads.
type comparer struct {
	with   io.Reader
	buffer []byte
}

func (c *comparer) Write(data []byte) (int, error) {
	if len(c.buffer) < len(data) {
		c.buffer = make([]byte, len(data))
	}
	read, err := io.ReadFull(c.with, c.buffer[:len(data)])
	if err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, io.ErrUnexpectedEOF) {
		return 0, err
	}
	if !bytes.Equal(c.buffer[:read], data) {
		return 0, errDiffers
	}
	return read, nil
}

// CloneTo fills an empty file with a regular file's content: by reflink where
// the filesystem can, and otherwise by a copy that keeps holes as holes.
func (e *Entry) CloneTo(destination *os.File) error {
	source, err := e.Open()
	if err != nil {
		return err
	}
	defer source.Close()
	if unix.IoctlFileClone(int(destination.Fd()), int(source.Fd())) == nil {
		return nil
	}
	for offset := int64(0); offset < e.Size; {
		start, err := source.Seek(offset, unix.SEEK_DATA)
		if errors.Is(err, unix.ENXIO) {
			break
		}
		if err != nil {
			return err
		}
		if offset, err = source.Seek(start, unix.SEEK_HOLE); err != nil {
			return err
		}
		if err := copyRange(destination, source, start, offset-start); err != nil {
			return err
		}
	}
	return destination.Truncate(e.Size)
}

func copyRange(destination, source *os.File, start, length int64) error {
	for _, file := range []*os.File{destination, source} {
		if _, err := file.Seek(start, io.SeekStart); err != nil {
			return err
		}
	}
	_, err := io.Copy(destination, io.LimitReader(source, length))
	return err
}
