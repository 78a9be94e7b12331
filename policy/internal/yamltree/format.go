package yamltree

import (
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// lineWidth is the length beyond which a list or a mapping takes several lines.
const lineWidth = 80

// Format writes a mapping as YAML that [Parse] reads back as the same tree.
func Format(root *Node) []byte {
	var out strings.Builder
	writePairs(&out, root, "", "")
	return []byte(out.String())
}

// writePairs begins its first line with lead, and the others with indent.
func writePairs(out *strings.Builder, n *Node, lead, indent string) {
	for _, pair := range n.Pairs {
		out.WriteString(lead + pair.Key.Text + ":")
		lead = indent
		switch value := pair.Value; {
		case value.Kind == Map && len(value.Pairs) > 0:
			out.WriteString("\n")
			writePairs(out, value, indent+"  ", indent+"  ")
		case value.Kind == List && len(value.Items) > 0:
			out.WriteString("\n")
			writeItems(out, value, indent+"  ")
		default:
			out.WriteString(" " + Inline(value) + "\n")
		}
	}
}

func writeItems(out *strings.Builder, n *Node, indent string) {
	for _, item := range n.Items {
		if line := indent + "- " + Inline(item); item.Kind != Map || len(line) <= lineWidth {
			out.WriteString(line + "\n")
		} else {
			writePairs(out, item, indent+"- ", indent+"  ")
		}
	}
}

// Inline writes a value on one line.
func Inline(n *Node) string {
	var parts []string
	switch n.Kind {
	case List:
		for _, item := range n.Items {
			parts = append(parts, Inline(item))
		}
		return "[" + strings.Join(parts, ", ") + "]"
	case Map:
		for _, pair := range n.Pairs {
			parts = append(parts, pair.Key.Text+": "+Inline(pair.Value))
		}
		return "{" + strings.Join(parts, ", ") + "}"
	case Scalar:
		if n.Bare || isPlain(n.Text) {
			return n.Text
		}
		// Go's escapes for valid UTF-8 are a subset of YAML's.
		return strconv.Quote(n.Text)
	default:
		return "null"
	}
}

// isPlain reports whether every YAML reader takes text, unquoted, as that string.
func isPlain(text string) bool {
	special := func(r rune) bool {
		alphanumeric := 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9'
		return !alphanumeric && !strings.ContainsRune("/._-:", r)
	}
	if text == "" || strings.ContainsFunc(text, special) || strings.HasSuffix(text, ":") {
		return false
	}
	// Whatever else begins with a digit or punctuation could be a number or a date.
	if first := rune(text[0]); first != '/' && !unicode.IsLetter(first) {
		return false
	}
	return !slices.Contains([]string{"null", "true", "false", "yes", "no", "on", "off", "y", "n"}, strings.ToLower(text))
}
