package review

import (
	"io/fs"

	"github.com/agentrun/agentrun/session/internal/beneath"
	"github.com/agentrun/agentrun/session/internal/layer"
)

// NoteAncestors adds to the baseline what the host shows now: the files that
// the session has edited and the host has not, and those on which both agree.
// After a run it also looks for files that were edited while the host deleted
// them. It reports whether the baseline changed.
func (t Tree) NoteAncestors(afterRun bool) (changed bool, err error) {
	if afterRun && !t.copied() {
		if changed, err = t.noteOrphans(); err != nil {
			return false, err
		}
	}
	err = t.walk(true, func(pair layer.Pair) error {
		if _, inGit := GitRoot(pair.Path); inGit {
			return fs.SkipDir
		}
		host, err := t.onHost(pair)
		if err != nil {
			return err
		}
		agreed, err := sameVersion(host, pair.New)
		if err != nil {
			return err
		}
		// The user's own edit must stay a conflict for the session's snapshots,
		// even if the head happens to agree with it.
		applied := !afterRun && pair.New != nil && pair.New.Root != t.Host
		if agreed && !applied && !t.untouched(host) || !agreed && !t.worthNoting(pair, host) {
			return nil
		}
		version, err := versionOf(host)
		if err == nil && t.Baseline[pair.Path] != version {
			t.Baseline[pair.Path], changed = version, true
		}
		return err
	})
	return changed, err
}

func (t Tree) worthNoting(pair layer.Pair, host *beneath.Entry) bool {
	if _, noted := t.Baseline[pair.Path]; noted || t.copied() || host == nil || !t.untouched(host) {
		return false
	}
	// For a deletion the change time is enough, which spares reading all that
	// "rm -rf" hid, unless removing another of the file's names will move it.
	return pair.New != nil || !host.IsDir() && host.Nlink > 1
}

func (t Tree) noteOrphans() (changed bool, err error) {
	orphans, err := layer.Orphans(t.View)
	for _, name := range orphans {
		_, inGit := GitRoot(name)
		if _, noted := t.Baseline[name]; !noted && !inGit {
			t.Baseline[name], changed = lost, true
		}
	}
	return changed, err
}
