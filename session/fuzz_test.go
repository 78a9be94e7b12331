package session_test

import (
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/agentrun/agentrun/internal/hostfiles"
	"github.com/agentrun/agentrun/session"
)

// FuzzApply lets its input drive an agent that is fond of symlinks and
// protected names, and checks what apply promises about the host.
func FuzzApply(f *testing.F) {
	for seed := range byte(40) {
		input := make([]byte, 600)
		_, _ = rand.NewChaCha8([32]byte{seed}).Read(input)
		f.Add(input)
	}
	f.Fuzz(func(t *testing.T, input []byte) {
		w := newWorkshop(t, `mkdir -p ../outside a/b .git/hooks .vscode; echo canary >../outside/a
			echo 1 >a/b/a; echo 2 >.git/config; echo 3 >.envrc; ln -s ../outside b; ln ../outside/a a/a`)
		outside := filepath.Join(w.base, "../outside")
		outsideBefore, before := w.contents(outside), w.contents(w.base)

		choose := func(n int) int {
			if len(input) == 0 {
				return 0
			}
			next := int(input[0])
			input = input[1:]
			return next % n
		}
		w.copied = choose(4) == 0
		var paths []string
		if choose(3) == 0 {
			paths = []string{"a"}
		}
		names := []string{"a", "a", "b", "b", ".git", ".GIT", "hooks", "config", ".envrc", ".vscode", ".claude", "settings.json"}
		targets := []string{".", "..", "a", "b", "a/..", "../a", "../b", "../outside", "../../outside/a", outside, ".git/hooks"}
		mount, release := w.attach(w.request("s"))
		root, err := os.OpenRoot(mount)
		w.must(err)
		w.must(root.WriteFile("setuid", nil, 0o755))
		w.must(root.Chmod("setuid", 0o755|fs.ModeSetuid))
		w.must(unix.Mkfifo(filepath.Join(mount, "fifo"), 0o644))
		for count := 0; len(input) > 0 && count < 200; count++ {
			_ = randomOperation(choose, names, targets)(root)
		}
		w.must(root.Close())
		release()

		w.diff("s", session.DiffOptions{})
		applySafely := func() *session.Report {
			report := w.apply("s", session.ApplyOptions{Paths: paths})
			w.equal("conflicts", noticed(report.Conflicts), []string(nil))
			w.equal("the files outside", w.contents(outside), outsideBefore)
			after := w.contents(w.base)
			w.equal("the protected files", protectedIn(after), protectedIn(before))
			for name, description := range after {
				if description == before[name] {
					continue
				}
				if !strings.ContainsRune("-dL", rune(description[0])) {
					t.Errorf("%q came out as %q", name, description)
				}
				if resolved, err := filepath.EvalSymlinks(filepath.Join(w.base, name)); err == nil && !strings.HasPrefix(resolved+"/", w.base+"/") {
					t.Errorf("%q leads to %s", name, resolved)
				}
			}
			return report
		}
		first := applySafely()
		// A symlink that would have led out through one of the host's own is
		// safe once the first apply has replaced that one.
		again := slices.DeleteFunc(applySafely().Changes, func(change session.Change) bool {
			return slices.ContainsFunc(first.Held, func(held session.Notice) bool {
				return held.Path == change.Path && strings.Contains(held.Reason, "a symlink that may lead outside")
			})
		})
		w.equal("changes that a second apply makes", again, []session.Change{})
	})
}

func protectedIn(files map[string]string) map[string]string {
	files = maps.Clone(files)
	maps.DeleteFunc(files, func(name, _ string) bool {
		_, protected := hostfiles.Protected(name)
		return !protected && !strings.Contains("/"+strings.ToLower(name)+"/", "/.git/")
	})
	return files
}
