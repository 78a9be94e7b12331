package policy

// Summary describes one of a library's policies.
type Summary struct {
	Name string `json:"name"`
	// Source is the policy's file. A built-in has none.
	Source     string `json:"source,omitempty"`
	Selectable bool   `json:"selectable"`
	Digest     string `json:"digest,omitempty"`
	// Error says why the policy doesn't load, if it doesn't.
	Error string `json:"error,omitempty"`
}

// List describes every policy that has a name, even one that doesn't load.
func (l Library) List() ([]Summary, error) {
	names, err := l.Names()
	if err != nil {
		return nil, err
	}
	summaries := make([]Summary, len(names))
	for i, name := range names {
		s := Summary{Name: name}
		// Load, below, reports the same error.
		if files, _ := l.policies().files(name); len(files) > 0 {
			s.Source = files[0]
		}
		if p, err := l.Load(name); err != nil {
			s.Error = err.Error()
		} else {
			s.Selectable, s.Digest = p.Selectable, p.Digest()
		}
		summaries[i] = s
	}
	return summaries, nil
}
