// Package ocilayer writes a session's changes as an OCI image layer.
package ocilayer

import (
	"archive/tar"
	"fmt"
	"io"
	"io/fs"
	"path"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/agentrun/agentrun/session/internal/beneath"
	"github.com/agentrun/agentrun/session/internal/layer"
)

const whiteoutPrefix = ".wh."

// Writer writes one uncompressed layer.
type Writer struct {
	tar *tar.Writer
	// parents holds the unchanged directories above the present path that have
	// not been written. One is needed only if something in it changed.
	parents []layer.Pair
	// links holds the first name of each file that has several.
	links map[[2]uint64]string
}

// NewWriter starts a layer.
func NewWriter(w io.Writer) *Writer {
	return &Writer{tar: tar.NewWriter(w), links: map[[2]uint64]string{}}
}

// Close ends the layer.
func (w *Writer) Close() error { return w.tar.Close() }

// Add writes what a view's layers change, under the container's path for it.
// It leaves out a path that omit accepts, unless something below it changed.
func (w *Writer) Add(mountPoint string, view layer.Stack, omit func(layer.Pair) bool) error {
	w.parents = nil
	if mountPoint != "/" && len(view.Layers) > 0 {
		root, err := view.Layers[0].Stat(".")
		if err != nil {
			return err
		}
		w.parents = []layer.Pair{{Path: mountPoint[1:], New: root}}
	}
	return layer.Compare(view.Bottom(), view, func(pair layer.Pair) error {
		omitted := omit(pair)
		pair.Path = path.Join(mountPoint, pair.Path)[1:]
		return w.visit(pair, omitted, view.Marks)
	})
}

func (w *Writer) visit(pair layer.Pair, omitted bool, marks layer.Marks) error {
	for len(w.parents) > 0 && !strings.HasPrefix(pair.Path, w.parents[len(w.parents)-1].Path+"/") {
		w.parents = w.parents[:len(w.parents)-1]
	}
	identical, err := pair.Identical()
	if err != nil || identical || omitted {
		if pair.New.IsDir() {
			w.parents = append(w.parents, pair)
		}
		return err
	}
	for _, each := range append(w.parents, pair) {
		if err := w.write(each, marks); err != nil {
			return err
		}
	}
	w.parents = nil
	if !pair.New.IsDir() {
		// Replacing or deleting a directory takes all that was in it.
		return fs.SkipDir
	}
	return nil
}

func (w *Writer) write(pair layer.Pair, marks layer.Marks) error {
	dir, name := path.Split(pair.Path)
	if strings.HasPrefix(name, whiteoutPrefix) {
		return fmt.Errorf("an OCI layer can't hold %q: it would be taken for a deletion", "/"+pair.Path)
	}
	entry := pair.New
	if entry == nil || entry.Kind() == unix.S_IFSOCK {
		// tar has no sockets.
		if pair.Old == nil {
			return nil
		}
		return w.tar.WriteHeader(&tar.Header{Typeflag: tar.TypeReg, Name: dir + whiteoutPrefix + name, ModTime: time.Unix(0, 0)})
	}
	header, err := w.header(pair.Path, entry, marks)
	if err != nil {
		return err
	}
	if err := w.tar.WriteHeader(header); err != nil || header.Typeflag != tar.TypeReg {
		return err
	}
	return entry.CopyTo(w.tar)
}

func (w *Writer) header(name string, entry *beneath.Entry, marks layer.Marks) (*tar.Header, error) {
	header := &tar.Header{
		Name: name, Mode: int64(entry.Mode &^ unix.S_IFMT), Uid: int(entry.Uid), Gid: int(entry.Gid),
		ModTime: time.Unix(entry.Mtim.Sec, 0), PAXRecords: map[string]string{},
	}
	attributes, err := entry.Xattrs()
	if err != nil {
		return nil, err
	}
	for key, value := range attributes {
		if !marks.Owns(key) && key != "security.selinux" && !strings.Contains(key, "=") {
			header.PAXRecords["SCHILY.xattr."+key] = value
		}
	}
	switch entry.Kind() {
	case unix.S_IFDIR:
		header.Typeflag, header.Name = tar.TypeDir, name+"/"
	case unix.S_IFLNK:
		header.Typeflag = tar.TypeSymlink
		header.Linkname, err = entry.Target()
	case unix.S_IFIFO:
		header.Typeflag = tar.TypeFifo
	case unix.S_IFCHR, unix.S_IFBLK:
		header.Typeflag = tar.TypeChar
		if entry.Kind() == unix.S_IFBLK {
			header.Typeflag = tar.TypeBlock
		}
		header.Devmajor, header.Devminor = int64(unix.Major(entry.Rdev)), int64(unix.Minor(entry.Rdev))
	default:
		inode := [2]uint64{entry.Dev, entry.Ino}
		if first, linked := w.links[inode]; linked {
			header.Typeflag, header.Linkname = tar.TypeLink, first
			break
		}
		header.Typeflag, header.Size = tar.TypeReg, entry.Size
		if entry.Nlink > 1 {
			w.links[inode] = name
		}
	}
	return header, err
}
