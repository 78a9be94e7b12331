package layer

import (
	"strings"

	"github.com/moby/sys/userns"
	"golang.org/x/sys/unix"

	"github.com/agentrun/agentrun/session/internal/beneath"
)

// Marks is the namespace of the extended attributes in which overlayfs keeps
// its notes about a layer.
type Marks string

// Only the machine's root can use trusted attributes; in a user namespace
// overlayfs takes user attributes instead, and won't follow redirects.
const (
	TrustedMarks Marks = "trusted"
	UserMarks    Marks = "user"
)

// LocalMarks returns the marks that a mount made by this process uses.
func LocalMarks() Marks {
	if unix.Geteuid() != 0 || userns.RunningInUserNS() {
		return UserMarks
	}
	return TrustedMarks
}

func (m Marks) prefix() string { return string(m) + ".overlay." }

// opaque marks a directory that hides those below it.
func (m Marks) opaque() string { return m.prefix() + "opaque" }

// redirect marks a renamed directory with the name that it has below.
func (m Marks) redirect() string { return m.prefix() + "redirect" }

// origin marks a file that was copied up with a handle to its source.
func (m Marks) origin() string { return m.prefix() + "origin" }

// Owns reports whether an attribute is overlayfs's and not the file's.
func (m Marks) Owns(attribute string) bool { return strings.HasPrefix(attribute, m.prefix()) }

// isWhiteout reports whether an entry stands for a deleted file.
func isWhiteout(entry *beneath.Entry) bool { return entry.Kind() == unix.S_IFCHR && entry.Rdev == 0 }
