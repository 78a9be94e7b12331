package apply

import (
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"

	"github.com/agentrun/agentrun/internal/hostfiles"
	"github.com/agentrun/agentrun/internal/pathname"
	"github.com/agentrun/agentrun/session/internal/gitdata"
	"github.com/agentrun/agentrun/session/internal/layer"
	"github.com/agentrun/agentrun/session/internal/review"
	"github.com/agentrun/agentrun/session/internal/secret"
)

// Repository is a git directory on the host that gets some of the agent's commits.
type Repository struct {
	Path     string
	Branches []Branch

	transfer *gitdata.Transfer
}

// Branch is a reference to be written.
type Branch struct {
	// Ref is its full name on the host.
	Ref    string
	Commit gitdata.ID
}

func (r Repository) close() {
	r.transfer.From.Close()
	r.transfer.To.Close()
}

func (p *Plan) planGit(changes []layer.Pair) error {
	p.holdGitFiles(changes)
	if !p.options.Commits {
		return nil
	}
	if err := p.findBranches(changes); err != nil {
		return err
	}
	for i := range p.Repositories {
		repository := &p.Repositories[i]
		wanted, planned := repository.Branches, map[string]bool{}
		repository.Branches = nil
		for _, branch := range wanted {
			err := p.checkRoom(repository.Path, branch.Ref, planned)
			if err == nil {
				err = repository.transfer.Add(branch.Commit)
			}
			if err != nil {
				p.Held = append(p.Held, Notice{path.Join(repository.Path, branch.Ref), err.Error()})
				continue
			}
			repository.Branches, planned[branch.Ref] = append(repository.Branches, branch), true
		}
	}
	return nil
}

// holdGitFiles reports the changes in a ".git" that the user might expect to
// be applied. The rest, such as the index and logs, pass without a word.
func (p *Plan) holdGitFiles(changes []layer.Pair) {
	reported := ""
	for _, change := range changes {
		if reported != "" && pathname.Within(change.Path, reported) || !p.options.Selects(change.Path) {
			continue
		}
		reason, protected := hostfiles.Protected(change.Path)
		if root, _ := review.GitRoot(change.Path); root == change.Path {
			switch {
			case change.New.IsDir() && change.Old.IsDir():
				continue
			case change.New == nil:
				reason = "the session deleted this repository"
			case change.New.IsDir():
				reason = "it is a new repository, whose configuration git would obey"
			default:
				reason = "it would point git to another repository"
			}
		} else if !protected {
			continue
		}
		p.Held, reported = append(p.Held, Notice{change.Path, reason + " (apply adds only commits to a .git)"}), change.Path
	}
}

// findBranches lists the branches that the agent made or moved, in the
// repositories that the host has.
func (p *Plan) findBranches(changes []layer.Pair) error {
	dirs := map[string]bool{}
	for _, change := range changes {
		// Besides a ".git" itself, this finds the submodules' folders in it.
		root, _ := review.GitRoot(change.Path)
		for name := change.Path; len(name) > len(root); name = path.Dir(name) {
			if slices.Contains([]string{"refs", "packed-refs", "HEAD"}, path.Base(name)) {
				dirs[path.Dir(name)] = true
			}
		}
	}
	for _, dir := range slices.Sorted(maps.Keys(dirs)) {
		host, err := gitdata.Open(hostStack(p.tree), dir)
		if errors.Is(err, gitdata.ErrReftable) {
			p.Held = append(p.Held, Notice{dir, err.Error()})
			continue
		}
		if err == nil && host != nil {
			err = p.addRepository(dir, host)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (p *Plan) addRepository(dir string, host *gitdata.Repository) error {
	folder := "refs/agentrun/" + p.options.Session
	session := host.In(p.tree.View)
	now, nowErr := tips(session)
	before, beforeErr := tips(host.In(p.tree.View.Bottom()))
	taken, takenErr := host.Refs(folder)
	if err := errors.Join(nowErr, beforeErr, takenErr); err != nil {
		return err
	}
	if err := addTagged(now, session, host); err != nil {
		return err
	}
	repository := Repository{Path: dir, transfer: &gitdata.Transfer{From: session, To: host, Inspect: p.inspectorOf(dir)}}
	for _, name := range slices.Sorted(maps.Keys(now)) {
		// A branch that the agent merely packed falls behind as the host's moves on.
		commit, earlier := now[name], taken[name]
		if commit == earlier || host.Contains(before[name], commit) {
			continue
		}
		// The reference may be all that keeps what an earlier apply brought.
		if aside := fmt.Sprintf("%s-%.12s", name, earlier); earlier != "" && taken[aside] != earlier && !session.Contains(commit, earlier) {
			repository.Branches = append(repository.Branches, Branch{folder + "/" + aside, earlier})
		}
		repository.Branches = append(repository.Branches, Branch{folder + "/" + name, commit})
	}
	if len(repository.Branches) == 0 {
		repository.close()
		return nil
	}
	p.Repositories = append(p.Repositories, repository)
	return nil
}

// addTagged adds to tips the commits that the host lacks and a new tag names.
func addTagged(tips map[string]gitdata.ID, session, host *gitdata.Repository) error {
	tags, err := session.Refs("refs/tags")
	known, knownErr := host.Refs("refs/tags")
	if err := errors.Join(err, knownErr); err != nil {
		return err
	}
	for name, id := range tags {
		if id == known[name] || tips["tags/"+name] != "" {
			continue
		}
		commit := session.Peel(id)
		has, err := host.Has(commit)
		if err != nil {
			return err
		}
		if !has {
			tips["tags/"+name] = commit
		}
	}
	return nil
}

// tips returns the branches, and the work that is on none: a detached HEAD and
// the latest stash.
func tips(repository *gitdata.Repository) (map[string]gitdata.ID, error) {
	tips, err := repository.Refs("refs/heads")
	for _, name := range []string{"HEAD", "refs/stash"} {
		if err != nil {
			break
		}
		var id gitdata.ID
		if id, err = repository.LooseRef(name); id != "" && tips[path.Base(name)] == "" {
			tips[path.Base(name)] = id
		}
	}
	return tips, err
}

func (p *Plan) inspectorOf(dir string) func(gitdata.Object) error {
	warned := map[string]bool{"": true}
	return func(object gitdata.Object) error {
		p.tree.Step()
		if name := secret.Find(p.options.Exposed, object.Data); name != "" {
			return fmt.Errorf("it contains the credential %q", name)
		}
		if kind := secret.Suspect(object.Data[:min(len(object.Data), maxSearched)], nil); !warned[kind] {
			p.Warnings, warned[kind] = append(p.Warnings, Notice{dir, "a new commit seems to hold " + kind}), true
		}
		return nil
	}
}

// checkRoom fails if a reference would be the folder of another, or in one's place.
func (p *Plan) checkRoom(dir, ref string, planned map[string]bool) error {
	for name := ref; name != "."; name = path.Dir(name) {
		entry, err := p.tree.Host.Find(path.Join(dir, name))
		if err != nil {
			return err
		}
		if planned[name] || entry != nil && entry.IsDir() == (name == ref) {
			return fmt.Errorf("%s is in its way", name)
		}
	}
	return nil
}
