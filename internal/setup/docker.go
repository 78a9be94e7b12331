package setup

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
)

func mergeDocker(config []byte, in Installation) ([]byte, []string, error) {
	for _, word := range append([]string{in.Binary}, in.Flags...) {
		if !isShellWord(word) {
			return nil, nil, fmt.Errorf("%q would reach a shell unquoted in Docker's runtime script: use a path of letters, digits and -_./", word)
		}
	}
	if len(bytes.TrimSpace(config)) == 0 {
		config = []byte("{}")
	}
	merged := config
	for _, r := range in.runtimes() {
		flags := slices.Clone(in.Flags)
		if r.policy != "" {
			flags = append(flags, "--policy", r.policy)
		}
		var existing dockerRuntime
		entry, err := jsonGet(merged, "runtimes", r.name)
		if err == nil && entry != nil {
			err = json.Unmarshal(entry, &existing)
		}
		if err != nil {
			return nil, nil, err
		}
		wanted := dockerRuntime{Path: in.Binary, Args: withFlags(existing.Args, flags)}
		if existing.Path == wanted.Path && slices.Equal(existing.Args, wanted.Args) {
			continue
		}
		if merged, err = jsonSet(merged, []string{"runtimes", r.name}, wanted); err != nil {
			return nil, nil, err
		}
	}
	if bytes.Equal(merged, config) {
		return config, nil, nil
	}
	merged, err := jsonIndentLike(config, merged)
	return merged, nil, err
}

type dockerRuntime struct {
	Path string   `json:"path"`
	Args []string `json:"runtimeArgs,omitempty"`
}

// withFlags gives each flag its value, and keeps the arguments that the user
// added. One of those may pin a policy, and dropping it would loosen a sandbox.
func withFlags(args, flags []string) []string {
	args = slices.Clone(args)
	for pair := range slices.Chunk(flags, 2) {
		flag, value := pair[0], pair[1]
		at := slices.IndexFunc(args, func(arg string) bool { return arg == flag || strings.HasPrefix(arg, flag+"=") })
		switch {
		case at < 0:
			args = append(args, flag, value)
		case args[at] == flag:
			args = slices.Replace(args, at+1, min(at+2, len(args)), value)
		default:
			args[at] = flag + "=" + value
		}
	}
	return args
}

func isShellWord(word string) bool {
	return strings.Trim(word, "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_./+@:,") == ""
}
