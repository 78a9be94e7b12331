package gitdata

import "strings"

// NamedPaths returns what a configuration file gives as core.hooksPath, and the
// files that it includes, whatever the condition.
func NamedPaths(config string) (hooks, includes []string) {
	section := ""
	for line := range strings.Lines(config) {
		if line = strings.TrimSpace(line); strings.HasPrefix(line, "[") {
			section = strings.ToLower(line[1:])
			continue
		}
		key, value, _ := strings.Cut(line, "=")
		switch key, value = strings.ToLower(strings.TrimSpace(key)), plainValue(value); {
		case value == "":
		case key == "hookspath":
			hooks = append(hooks, value)
		case key == "path" && strings.HasPrefix(section, "include"):
			includes = append(includes, value)
		}
	}
	return hooks, includes
}

// plainValue takes off a value's quotes, or the comment after it.
func plainValue(value string) string {
	if quoted, found := strings.CutPrefix(strings.TrimSpace(value), `"`); found {
		value, _, _ = strings.Cut(quoted, `"`)
		return value
	}
	if comment := strings.IndexAny(value, "#;"); comment >= 0 {
		value = value[:comment]
	}
	return strings.TrimSpace(value)
}
