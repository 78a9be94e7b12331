package review

import (
	"crypto/sha256"
	"fmt"
	"strings"

	"github.com/agentrun/agentrun/session/internal/beneath"
)

// A version describes a file in as much detail as apply carries over: its
// kind, permissions and content. These two have nothing more to them.
const (
	absent = "none"
	// lost stands for a file that was gone before its version could be noted.
	lost = "lost"
)

const dirPrefix = "dir "

func versionOf(entry *beneath.Entry) (string, error) {
	switch {
	case entry == nil:
		return absent, nil
	case entry.IsDir():
		return fmt.Sprintf("%s%04o", dirPrefix, entry.Perm()), nil
	case entry.IsSpecial():
		return "special", nil
	}
	hash := sha256.New()
	if err := entry.CopyTo(hash); err != nil {
		return "", err
	}
	if entry.IsSymlink() {
		return fmt.Sprintf("link %x", hash.Sum(nil)), nil
	}
	return fmt.Sprintf("file %04o %x", entry.Perm(), hash.Sum(nil)), nil
}

func isDirVersion(version string) bool { return strings.HasPrefix(version, dirPrefix) }

// sameVersion compares two files without hashing them.
func sameVersion(a, b *beneath.Entry) (bool, error) {
	if a != nil && b != nil && a.Perm() != b.Perm() {
		return false, nil
	}
	return beneath.SameContent(a, b)
}
