package session_test

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/agentrun/agentrun/session"
)

func TestApplyHoldsBackWhatTheHostWouldRun(t *testing.T) {
	w := newWorkshop(t, "mkdir deep; echo old >.envrc; echo old >deep/.mcp.json; ln -s /etc theirs")
	w.agent("s", `echo new >.envrc; rm deep/.mcp.json; echo fine >fine
		mkdir -p deep/.vscode elsewhere bare/objects bare/refs; touch deep/.vscode/tasks.json bare/HEAD bare/config
		touch elsewhere/settings.json; ln -s elsewhere .claude
		ln -s /etc absolute; ln -s ../../x deep/up; ln -s . here; ln -s here/.. sly; ln -s theirs/passwd via; ln -s ../fine deep/inside`)

	report := w.apply("s", session.ApplyOptions{})
	w.equal("held", noticed(report.Held), []string{
		".claude", ".envrc", "absolute", "bare/HEAD", "bare/config", "bare/objects", "bare/refs",
		"deep/.mcp.json", "deep/.vscode/tasks.json", "deep/up", "sly", "via",
	})
	w.equal("the host", w.host("cat .envrc deep/.mcp.json deep/inside; ls -A . deep"),
		"old\nold\nfine\n.:\n.envrc\nbare\ndeep\nelsewhere\nfine\nhere\ntheirs\n\ndeep:\n.mcp.json\ninside\n")
	w.equal("state", w.states()["s"], session.StateUnapplied)

	w.equal("held", noticed(w.apply("s", session.ApplyOptions{AllowProtected: true}).Held), []string(nil))
	w.equal("the host", w.host("cat .envrc; readlink absolute"), "new\n/etc\n")
	w.equal("state", w.states()["s"], session.StateClean)
}

func TestApplyHoldsBackWhatTheHostsProtectedFilesLeadTo(t *testing.T) {
	w := newWorkshop(t, `git init -q; git config core.hooksPath hooks; mkdir scripts; touch scripts/env
		ln -s ../../scripts/check .git/hooks/pre-commit; ln -s "$PWD/hop" .envrc; ln -s scripts/env hop; ln -s ../outside .idea`)
	w.agent("s", "mkdir hooks; echo x | tee scripts/check scripts/env scripts/other hooks/pre-push; ln -sf scripts/other hop")
	w.equal("held", noticed(w.apply("s", session.ApplyOptions{}).Held), []string{"hooks/pre-push", "hop", "scripts/check", "scripts/env"})
	w.equal("the host", w.host("cat scripts/*"), "x\n")
}

func TestApplyDropsPrivilegeAndGivesTheDirectorysOwner(t *testing.T) {
	w := newWorkshop(t, "chown 1234:5678 .")
	mount, release := w.attach(w.request("s"))
	w.shell(mount, "mkdir -m 2755 dir; echo x >dir/tool; chmod 6755 dir/tool; mkfifo pipe; mknod disk b 8 0; ln -s dir link")
	netRaw := []byte("\x01\x00\x00\x02\x00\x20\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00")
	w.must(unix.Setxattr(mount+"/dir/tool", "security.capability", netRaw, 0))
	release()

	w.equal("warnings", noticed(w.apply("s", session.ApplyOptions{}).Warnings), []string{"dir/tool", "disk", "pipe"})
	w.equal("the host", w.host("stat -c '%n %a %u:%g' * dir/*"), "dir 755 1234:5678\nlink 777 1234:5678\ndir/tool 755 1234:5678\n")
	if _, err := unix.Getxattr(w.base+"/dir/tool", "security.capability", nil); !errors.Is(err, unix.ENODATA) {
		t.Errorf("reading the file's capabilities gave %v, want none", err)
	}
}

func TestApplyWritesThroughNoLinkOnTheHost(t *testing.T) {
	w := newWorkshop(t, "mkdir ../outside; echo canary >../outside/f; ln -s ../outside dir; ln -s ../outside/f soft; ln ../outside/f hard")
	w.agent("s", "rm dir soft; mkdir dir; echo new | tee dir/f soft hard")
	w.apply("s", session.ApplyOptions{})
	w.equal("the files", w.host("cat ../outside/f dir/f soft hard"), "canary\nnew\nnew\nnew\n")
}

func TestApplyRefusesABaseThatBecameASymlink(t *testing.T) {
	w := newWorkshop(t, "")
	w.agent("s", "touch new")
	w.host("cd ..; mv base moved; ln -s moved base")
	_, err := w.Apply("s", session.ApplyOptions{})
	w.fails(err, "has become a symlink")
}

func TestAChangeOnTheHostIsAConflictAndNothingIsWritten(t *testing.T) {
	for name, test := range map[string]struct{ agent, host, conflict string }{
		"both edit":            {"echo agent >f", "echo host >f", "f"},
		"the time is set back": {"echo agent >f", "touch -r f ../time; echo new >f; touch -r ../time f", "f"},
		"both create":          {"echo agent >new", "echo host >new", "new"},
		"the agent deletes":    {"rm f", "echo host >f", "f"},
		"the host deletes":     {"echo agent >>f", "rm f", "f"},
		"the host renames":     {"echo agent >>f", "mv f g", "f"},
		"the host sets a mode": {"echo agent >f", "chmod 600 f", "f"},
	} {
		for _, moment := range []string{"during", "after"} {
			t.Run(name+" "+moment, func(t *testing.T) {
				inBothModes(t, "echo old >f", func(w *workshop) {
					mount, release := w.attach(w.request("s"))
					w.shell(mount, test.agent+"; touch unrelated")
					if moment == "after" {
						release()
					}
					w.host(test.host)
					release()
					before := w.contents(w.base)
					w.equal("conflicts", noticed(w.apply("s", session.ApplyOptions{}).Conflicts), []string{test.conflict})
					w.equal("the host", w.contents(w.base), before)
					w.equal("conflicts elsewhere", noticed(w.apply("s", session.ApplyOptions{Paths: []string{"unrelated"}}).Conflicts), []string(nil))
				})
			})
		}
	}
}

func TestAFileAddedToADeletedDirectoryIsNeverLost(t *testing.T) {
	inBothModes(t, "mkdir d; touch d/old", func(w *workshop) {
		w.agent("s", "rm -r d")
		w.host("echo mine >d/new")
		report := w.apply("s", session.ApplyOptions{})
		w.equal("notices", len(report.Conflicts)+len(report.Held), 1)
		w.equal("the host's file", w.host("cat d/new"), "mine\n")
	})
}

func TestTheHostsOtherWorkIsNoConflictAndIsKept(t *testing.T) {
	inBothModes(t, "mkdir d; echo old | tee edited touched other moved d/f", func(w *workshop) {
		w.agent("s", "echo agent | tee edited d/f; touch touched; mv moved away")
		w.host("touch edited; echo host | tee touched other new; chmod 700 d")
		w.equal("changes", w.changes("s"), []string{"A away", "M d/f", "M edited", "D moved"})
		w.equal("conflicts", noticed(w.apply("s", session.ApplyOptions{}).Conflicts), []string(nil))
		w.equal("the host", w.host("cat edited touched other; stat -c %a d"), "agent\nhost\nhost\n700\n")
	})
}

func TestWhatWasAppliedIsDoneWithEvenIfTheHostMovesOn(t *testing.T) {
	inBothModes(t, "echo old | tee edited deleted", func(w *workshop) {
		w.agent("s", "echo agent | tee edited added; rm deleted")
		w.apply("s", session.ApplyOptions{})
		w.host("echo later | tee edited deleted; rm added")
		w.equal("changes", w.changes("s"), []string(nil))
		w.equal("state", w.states()["s"], session.StateClean)
	})
}

func TestApplyTakesTheNamedPaths(t *testing.T) {
	w := newWorkshop(t, "mkdir old; echo 1 >old/f")
	w.agent("s", "mv old renamed; mkdir -p new/deep; touch new/deep/wanted new/other")
	w.apply("s", session.ApplyOptions{Paths: []string{"/workspace/new/deep/wanted", "old"}})
	w.equal("the host", w.host("find . | sort"), ".\n./new\n./new/deep\n./new/deep/wanted\n")
	w.equal("what is left", w.changes("s"), []string{"A new/other", "A renamed/f"})
	w.apply("s", session.ApplyOptions{Paths: []string{"old"}})

	for _, wrong := range []string{"typo", "/elsewhere", "../x", ""} {
		_, err := w.Apply("s", session.ApplyOptions{Paths: []string{wrong}})
		w.fails(err, "has no path")
	}
}

func TestApplyAsksAndLooksAgain(t *testing.T) {
	w := newWorkshop(t, "echo old >f")
	w.agent("s", "echo agent | tee a f")
	_, err := w.Apply("s", session.ApplyOptions{Confirm: func(*session.Report) error { return errors.New("declined") }})
	w.fails(err, "declined")
	report := w.apply("s", session.ApplyOptions{Confirm: func(*session.Report) error { w.host("echo meanwhile >f"); return nil }})
	w.equal("conflicts", noticed(report.Conflicts), []string{"f"})
	w.equal("the host", w.host("cat *"), "meanwhile\n")
}

func TestApplyOnAFullDiskLeavesFilesWholeAndFinishesLater(t *testing.T) {
	w := newWorkshop(t, "")
	w.base = tmpfs(t, "size=1m")
	w.host("echo old | tee a b c; mkdir dir; echo kept >dir/f")
	w.agent("s", "echo new | tee a c; head -c 2000000 /dev/urandom >b; mv dir renamed")
	_, err := w.Apply("s", session.ApplyOptions{})
	w.fails(err, "no space left")
	w.equal("the host", w.host("ls -A; cat a b c"), "a\nb\nc\nnew\nold\nold\n")

	w.must(unix.Mount("", w.base, "", unix.MS_REMOUNT, "size=8m"))
	w.must(os.WriteFile(filepath.Join(w.base, ".agentrun-staged"), nil, 0o600))
	w.equal("conflicts", noticed(w.apply("s", session.ApplyOptions{}).Conflicts), []string(nil))
	w.equal("the host", w.host("ls -A; cat c renamed/f; wc -c <b"), "a\nb\nc\nrenamed\nnew\nkept\n2000000\n")
}

func TestApplyWarnsAboutNewSecrets(t *testing.T) {
	w := newWorkshop(t, gitBase+"; echo AKIA$(printf %016d 1) >known")
	w.agent("s", "echo more >>known; echo key=AKIA$(printf %016d 2) >leak; echo plain | tee plain .env; git add leak; git commit -qm x")
	w.equal("warnings", noticed(w.apply("s", session.ApplyOptions{}).Warnings), []string{".env", "leak", ".git"})
}

func TestAnExposedCredentialNeverReachesTheHost(t *testing.T) {
	const value = "made-up-credential-0123"
	w := newWorkshop(t, gitBase)
	mount, release := w.attach(w.request("s"))
	w.must(w.RecordExposed("s", "token", []byte(value)))
	// The second copy straddles two reads.
	w.shell(mount, "echo x"+value+"x >leak; (head -c 32760 /dev/zero; printf "+value+") >large; echo made-up >fine; git add .; git commit -qm x")
	release()
	w.must(w.Fork("s", "", "fork", nil))

	report := w.apply("fork", session.ApplyOptions{AllowProtected: true})
	w.equal("held", noticed(report.Held), []string{"large", "leak", ".git/refs/agentrun/fork/main"})
	w.equal("files that hold the value", w.host("grep -rl "+value+" . ../data/sessions/*/ || true"), "")
	w.equal("the host", w.host("cat fine"), "made-up\n")
}
