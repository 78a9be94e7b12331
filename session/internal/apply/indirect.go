package apply

import (
	"errors"
	"path"
	"strings"

	"github.com/agentrun/agentrun/internal/hostfiles"
	"github.com/agentrun/agentrun/internal/pathname"
	"github.com/agentrun/agentrun/session/internal/beneath"
	"github.com/agentrun/agentrun/session/internal/gitdata"
	"github.com/agentrun/agentrun/session/internal/layer"
	"github.com/agentrun/agentrun/session/internal/review"
)

// standIns maps ordinary paths to the protected file that the user has made
// each stand for: by a symlink at the top of the directory, such as
// .git/hooks/pre-commit, or by git's core.hooksPath or include.path.
type standIns map[string]string

func findStandIns(host *beneath.Dir) (standIns, error) {
	found := standIns{}
	for _, entry := range hostfiles.RunOnHost {
		if err := found.addMatches(host, path.Dir(entry.Pattern), path.Base(entry.Pattern), true); err != nil {
			return nil, err
		}
	}
	return found, found.addNamedIn(host, ".git/config", map[string]bool{})
}

// maxConfig bounds what is read of a git configuration.
const maxConfig = 16 << 20

// addNamedIn adds the hooks that a git configuration names, and the files that
// it includes.
func (s standIns) addNamedIn(host *beneath.Dir, config string, seen map[string]bool) error {
	file, err := s.follow(host, config, "")
	if file == "" || seen[file] {
		return err
	}
	seen[file] = true
	entry, err := host.Find(file)
	if !entry.IsRegular() || entry.Size > maxConfig {
		return err
	}
	text, err := entry.ReadAll()
	errs := []error{err}
	folders, includes := gitdata.NamedPaths(string(text))
	for _, folder := range folders {
		// husky keeps stubs in "_", which run their namesakes one level up.
		if path.Base(folder) == "_" {
			errs = append(errs, s.add(host, relativeTo(host, ".", path.Dir(path.Clean(folder))), "core.hooksPath"))
		}
		errs = append(errs, s.add(host, relativeTo(host, ".", folder), "core.hooksPath"))
	}
	for _, include := range includes {
		name := relativeTo(host, path.Dir(config), include)
		errs = append(errs, s.add(host, name, "include.path"), s.addNamedIn(host, name, seen))
	}
	return errors.Join(errs...)
}

// add makes what a path leads to stand for origin.
func (s standIns) add(host *beneath.Dir, name, origin string) error {
	target, err := s.follow(host, name, origin)
	if target != "" && target != "." {
		s[target] = origin
	}
	return err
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
		if position, rest = path.Join(position, rest[0]), rest[1:]; pathname.Within(position, "..") || followed > maxLinks {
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
	case pathname.Within(path.Clean(name), host.Name()):
		return "." + strings.TrimPrefix(path.Clean(name), host.Name())
	}
	return ".."
}

// originOf returns the protected file that writing a path could change, if any.
func (s standIns) originOf(change review.Change) string {
	for name, origin := range s {
		if pathname.Within(change.Path, name) || change.New.IsSymlink() && pathname.Within(name, change.Path) {
			return origin
		}
	}
	return ""
}
