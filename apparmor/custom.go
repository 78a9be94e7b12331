package apparmor

import "strings"

// IsCustom reports whether a caller chose the named profile on purpose. Such a
// profile is kept. No profile, "unconfined" and an engine's default give way
// to the generated one.
func IsCustom(name string) bool {
	switch name {
	case "", "unconfined", "docker-default", "cri-containerd.apparmor.d", "nerdctl-default", "crio-default":
		return false
	}
	// Podman and CRI-O add a version.
	for _, prefix := range []string{"containers-default-", "libpod-default-", "crio-default-"} {
		if version, found := strings.CutPrefix(name, prefix); found && version != "" && '0' <= version[0] && version[0] <= '9' {
			return false
		}
	}
	return true
}
