package mounts

import (
	"fmt"
	"slices"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/agentrun/agentrun/internal/pathname"
)

// layOut returns the files that a container with this spec would have, and
// where each of its mounts would land. libcontainer follows the image's symlinks
// to a mount's destination, so the image has a say in that.
func layOut(spec *specs.Spec, sourceOf func(specs.Mount) string) (_ *view, landings map[string]string, err error) {
	files, err := openView(spec.Root.Path)
	if err != nil {
		return nil, nil, err
	}
	landings = map[string]string{}
	for _, mount := range spec.Mounts {
		point, err := files.resolve(destination(mount))
		if err == nil || isMissing(err) {
			source := ""
			if IsBind(mount) {
				source = sourceOf(mount)
			}
			err = files.add(point.path, source)
		}
		if err != nil {
			files.close()
			return nil, nil, err
		}
		landings[destination(mount)] = point.path
	}
	return files, landings, nil
}

// checkLandings refuses an image whose symlinks rearrange the mounts. It must
// be decided before libcontainer runs, which would make mount points, and even
// device nodes, in whichever of the user's folders the links led to.
func (p *planner) checkLandings() error {
	for _, mount := range p.spec.Mounts {
		point, moved := p.landing(mount.Destination)
		if !moved {
			continue
		}
		wrong := mount.Destination == "/dev" || slices.ContainsFunc([]string{"/dev", "/proc", "/sys"}, func(dir string) bool {
			return pathname.Within(point, dir) || pathname.Within(dir, point)
		})
		for _, other := range p.spec.Mounts {
			otherPoint, _ := p.landing(other.Destination)
			// An image's /etc/resolv.conf often leads into /run, which may be a tmpfs.
			enters := pathname.Within(point, otherPoint) && !pathname.Within(mount.Destination, other.Destination) && IsBind(other)
			covers := pathname.Within(otherPoint, point) && !pathname.Within(other.Destination, mount.Destination)
			wrong = wrong || enters || covers
		}
		if wrong {
			return p.Policy.Refuse(
				fmt.Sprintf("a symlink that moves the mount at %s to %s", mount.Destination, point),
				"remove the symlink, or mount at another path")
		}
	}
	return nil
}

// landing doesn't count /var/run as moved, since it is /run in nearly every image.
func (p *planner) landing(destination string) (point string, moved bool) {
	point, known := p.host.Landings[destination]
	if !known {
		return destination, false
	}
	return point, point != destination && (!pathname.Within(point, "/run") || "/var"+point != destination)
}
