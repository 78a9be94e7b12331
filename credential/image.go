package credential

import (
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cyphar/filepath-securejoin/pathrs-lite"
	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"github.com/agentrun/agentrun/mounts"
)

const maxImageFileSize = 4 << 20

// image finds the files that a container will see, before it exists. They are
// hostile: links can't lead out of their mount, and only regular files are read.
type image struct {
	spec *specs.Spec
	// bundle is the folder that the spec's relative paths start from.
	bundle string
}

// mountOf returns the mount that a path lies in, or nil for the root
// filesystem, and the path from its top.
func (i image) mountOf(name string) (mount *specs.Mount, inside string) {
	name = path.Join("/", name)
	for index, candidate := range slices.Backward(i.spec.Mounts) {
		rest, found := strings.CutPrefix(name, path.Join("/", candidate.Destination))
		if found && (rest == "" || rest[0] == '/') {
			return &i.spec.Mounts[index], rest
		}
	}
	return nil, name
}

// open returns an O_PATH handle.
func (i image) open(name string) (*os.File, error) {
	mount, inside := i.mountOf(name)
	top := i.spec.Root.Path
	if mount != nil {
		if top = mount.Source; !mounts.IsBind(*mount) {
			return nil, os.ErrNotExist
		}
	}
	if !filepath.IsAbs(top) {
		top = filepath.Join(i.bundle, top)
	}
	if inside == "" {
		return os.OpenFile(top, unix.O_PATH, 0)
	}
	return pathrs.OpenInRoot(top, inside)
}

// read returns nil for anything but a regular file.
func (i image) read(name string) []byte {
	handle, err := i.open(name)
	if err != nil {
		return nil
	}
	defer handle.Close()
	if info, err := handle.Stat(); err != nil || !info.Mode().IsRegular() {
		return nil
	}
	file, err := pathrs.Reopen(handle, unix.O_RDONLY|unix.O_NONBLOCK)
	if err != nil {
		return nil
	}
	defer file.Close()
	content, _ := io.ReadAll(io.LimitReader(file, maxImageFileSize))
	return content
}
