// Package pathname compares paths by their text alone.
package pathname

import "strings"

// Within reports whether a clean path is dir, or lies below it.
func Within(name, dir string) bool {
	rest, ok := strings.CutPrefix(name, dir)
	return ok && (rest == "" || rest[0] == '/' || dir == "/")
}
