package apparmor

import (
	"fmt"
	"strings"
)

// tree returns a pattern for path and all that lies below it. AppArmor ends a
// directory's name with a slash, and a file's without.
func tree(path string) string {
	if path == "/" {
		return `"/{,**}"`
	}
	return `"` + literal(path) + `{,/,/**}"`
}

// below returns a pattern for all that lies below path.
func below(path string) string {
	return `"` + literal(strings.TrimSuffix(path, "/")) + `/**"`
}

// literal escapes text for use between double quotes, where the parser would
// still expand globs and variables. It lists the safe bytes, not the special ones.
func literal(text string) string {
	var escaped strings.Builder
	for _, b := range []byte(text) {
		switch {
		case 'a' <= b && b <= 'z', 'A' <= b && b <= 'Z', '0' <= b && b <= '9', strings.IndexByte("/._-", b) >= 0:
			escaped.WriteByte(b)
		default:
			fmt.Fprintf(&escaped, `\x%02x`, b)
		}
	}
	return escaped.String()
}
