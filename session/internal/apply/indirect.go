package apply

import (
	"path"
	"strings"

	"github.com/agentrun/agentrun/internal/hostfiles"
	"github.com/agentrun/agentrun/session/internal/beneath"
	"github.com/agentrun/agentrun/session/internal/gitdata"
	"github.com/agentrun/agentrun/session/internal/layer"
	"github.com/agentrun/agentrun/session/internal/review"
)

// standIns maps ordinary paths to the protected file that the user has made
// each stand for: by a symlink at the top of the directory, such as
// .git/hooks/pre-commit, or by git's core.hooksPath.
type standIns map[string]string

func findStandIns(host *beneath.Dir) (standIns, error) {
	found := standIns{}
	for _, entry := range hostfiles.RunOnHost {
		if err := found.addMatches(host, path.Dir(entry.Pattern), path.Base(entry.Pattern), true); err != nil {
			return nil, err
		}
	}
	// A repository that can't be opened is reported with its commits.
	repository, _ := gitdata.Open(layer.Stack{Base: host}, ".git")
	if repository == nil || repository.HooksPath == "" {
		return found, nil
	}
	const origin = "core.hooksPath"
	hooks, err := found.follow(host, relativeTo(host, ".", repository.HooksPath), origin)
	if hooks != "" && hooks != "." {
		found[hooks] = origin
	}
	return found, err
}

// addMatches follows the names in dir that match, and with deeper, what is in those.
func (s standIns) addMatches(host *beneath.Dir, dir, pattern string, deeper bool) error {
	resolved, err := s.follow(host, dir, "")
	if resolved == "" {
		return err
	}
	names, err := layer.Stack{Base: host}.List(resolved)
	for _, name := range names {
		if matched, _ := path.Match(pattern, name); !matched || err != nil {
			continue
		}
		name = path.Join(dir, name)
		var target string
		if target, err = s.follow(host, name, name); target != "" && target != "." && target != name {
			s[target] = name
		}
		if deeper && err == nil {
			err = s.addMatches(host, name, "*", false)
		}
	}
	return err
}

// follow returns where a path leads, or "" if that is outside. With an origin,
// it records each symlink on the way, since replacing one would lead elsewhere.
func (s standIns) follow(host *beneath.Dir, name, origin string) (string, error) {
	position, rest := ".", strings.Split(name, "/")
	for followed := 0; len(rest) > 0; {
		if position, rest = path.Join(position, rest[0]), rest[1:]; review.Within(position, "..") || followed > maxLinks {
			return "", nil
		}
		entry, err := host.Find(position)
		if !entry.IsSymlink() && err == nil {
			continue
		}
		var target string
		if err == nil {
			target, err = entry.Target()
		}
		if err != nil {
			return "", err
		}
		if followed++; origin != "" {
			s[position] = origin
		}
		position, rest = ".", append(strings.Split(relativeTo(host, path.Dir(position), target), "/"), rest...)
	}
	return position, nil
}

// relativeTo spells a path, given from dir, from the top of the host directory.
func relativeTo(host *beneath.Dir, dir, name string) string {
	switch {
	case !path.IsAbs(name):
		return dir + "/" + name
	case review.Within(path.Clean(name), host.Name()):
		return "." + strings.TrimPrefix(path.Clean(name), host.Name())
	}
	return ".."
}

// originOf returns the protected file that writing a path could change, if any.
func (s standIns) originOf(change review.Change) string {
	for name, origin := range s {
		if review.Within(change.Path, name) || change.New.IsSymlink() && review.Within(name, change.Path) {
			return origin
		}
	}
	return ""
}
