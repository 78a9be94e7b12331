// Package nearest finds the name that someone probably meant to type.
package nearest

import (
	"fmt"
	"strings"
)

// maxLength keeps the quadratic comparison away from text that is no name.
const maxLength = 64

// Name returns the candidate closest to typed, and whether it is close enough
// to be a likely slip.
func Name(typed string, candidates []string) (name string, likely bool) {
	typed = strings.ToLower(typed[:min(len(typed), maxLength)])
	best := -1
	for _, candidate := range candidates {
		if d := distance(typed, strings.ToLower(candidate)); best < 0 || d < best {
			name, best = candidate, d
		}
	}
	return name, best >= 0 && best <= max(2, len(typed)/3)
}

// Hint returns the end of a message about an unknown name.
func Hint(typed string, candidates []string) string {
	const fewEnoughToList = 12
	name, likely := Name(typed, candidates)
	switch {
	case likely:
		return fmt.Sprintf("did you mean %q?", name)
	case len(candidates) <= fewEnoughToList:
		return "use one of " + strings.Join(candidates, ", ")
	default:
		return fmt.Sprintf("the nearest is %q", name)
	}
}

// distance counts the insertions, deletions, substitutions and swaps of
// neighbours that turn a into b.
func distance(a, b string) int {
	width := len(b) + 1
	cells := make([]int, 3*width)
	older, previous, current := cells[:width], cells[width:2*width], cells[2*width:]
	for j := range previous {
		previous[j] = j
	}
	for i := 1; i <= len(a); i++ {
		current[0] = i
		for j := 1; j <= len(b); j++ {
			substitution := previous[j-1]
			if a[i-1] != b[j-1] {
				substitution++
			}
			current[j] = min(substitution, previous[j]+1, current[j-1]+1)
			if i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1] {
				current[j] = min(current[j], older[j-2]+1)
			}
		}
		older, previous, current = previous, current, older
	}
	return previous[len(b)]
}
