package setup

import "github.com/agentrun/agentrun/internal/tomledit"

func mergePodman(config []byte, in Installation) ([]byte, []string, error) {
	doc, err := tomledit.Parse(config)
	if err != nil {
		return nil, nil, err
	}
	// Links pin the policies because Podman leaves a runtime's flags out of some calls.
	for _, r := range in.runtimes() {
		if err := doc.Set([]string{"engine", "runtimes"}, r.name, []any{r.program}); err != nil {
			return nil, nil, err
		}
	}
	return doc.Bytes(), tomlWarnings(doc), nil
}
