package session_test

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path"
	"path/filepath"
	"strings"
	"testing"

	"github.com/agentrun/agentrun/session"
)

// operation changes a tree. It is given a root, so it can't leave that.
type operation func(root *os.Root) error

func pick[T any](choose func(int) int, options ...T) T { return options[choose(len(options))] }

// randomOperation draws from few names, so that operations run into each other.
func randomOperation(choose func(int) int, names, targets []string) operation {
	randomPath := func() string {
		name := pick(choose, names...)
		for range choose(3) {
			name = path.Join(name, pick(choose, names...))
		}
		return name
	}
	name, other := randomPath(), randomPath()
	content := []byte(pick(choose, "", "one\n", "one\ntwo\n", "no newline", "dos\r\n", "\x1b[2J\n", "\x00\x01\xff"))
	mode := pick[fs.FileMode](choose, 0o644, 0o755, 0o600, 0o700, 0o555)
	target := pick(choose, targets...)
	write := func(root *os.Root) error { return root.WriteFile(name, content, mode) }
	mkdir := func(root *os.Root) error { return root.MkdirAll(name, mode) }
	rename := func(root *os.Root) error { return root.Rename(name, other) }
	return pick(choose, write, write, mkdir, mkdir, rename, rename, rename,
		func(root *os.Root) error { return root.RemoveAll(name) },
		func(root *os.Root) error { return root.Chmod(name, mode) },
		func(root *os.Root) error { return root.Symlink(target, name) },
		func(root *os.Root) error {
			file, err := root.OpenFile(name, os.O_WRONLY|os.O_APPEND, 0)
			if err != nil {
				return err
			}
			_, err = file.Write(content)
			return errors.Join(err, file.Close())
		})
}

// operate runs the same random operations in each directory.
func (w *workshop) operate(random *rand.Rand, count int, dirs ...string) {
	w.Helper()
	for range count {
		do := randomOperation(random.IntN, []string{"a", "b", "c d", "é\n\xff\""}, []string{"a", "b/a", "missing"})
		var results []bool
		for _, dir := range dirs {
			root, err := os.OpenRoot(dir)
			w.must(err)
			results = append(results, do(root) == nil)
			w.must(root.Close())
		}
		w.equal("success of an operation", results[0], results[len(results)-1])
	}
}

func TestRandomWorkComesOutAsOnAPlainCopy(t *testing.T) {
	for seed := range uint64(40) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 1))
			w := newWorkshop(t, "mkdir -p a/a b/b; echo 1 >a/a/a; echo 2 >b/a")
			w.operate(random, 60, w.base)
			// git apply trips over a symlink that loops.
			w.host("find . -type l ! -exec test -e {} ';' -delete")
			w.copied = seed%4 == 3
			original, plain := w.contents(w.base), w.clone(w.base)
			// Some seeds stack enough layers to have them merged.
			runs := 1 + random.IntN(5)
			if seed%19 == 0 {
				runs = 70
			}
			for run := range runs {
				plain = w.randomRun(random, run, plain)
			}
			w.equal("the base", w.contents(w.base), original)

			want := w.contents(plain)
			w.checkDiff(want)
			w.checkExport(want)
			report := w.apply("s", session.ApplyOptions{})
			w.equal("held and conflicting", noticed(append(report.Held, report.Conflicts...)), []string(nil))
			w.equal("the applied tree", w.contents(w.base), want)
			w.equal("changes after apply", w.changes("s"), []string(nil))

			// The session goes on from there.
			w.checkView(plain)
			plain = w.randomRun(random, runs, plain)
			w.equal("conflicts", noticed(w.apply("s", session.ApplyOptions{}).Conflicts), []string(nil))
			w.equal("the tree, applied again", w.contents(w.base), w.contents(plain))
		})
	}
}

// randomRun works on session "s" and on plain, and returns the directory that
// the session should then equal.
func (w *workshop) randomRun(random *rand.Rand, run int, plain string) string {
	w.Helper()
	tag := fmt.Sprint("run", run)
	mount, release := w.attach(w.request("s"))
	w.equal("the mount", w.contents(mount), w.contents(plain))
	w.operate(random, 20, mount, plain)
	if run == 0 || random.IntN(4) == 0 {
		w.must(w.Snapshot("s", tag, noFreeze))
		saved := w.clone(plain)
		w.operate(random, 10, mount, plain)
		if run == 0 {
			// Only a running session has redirects to read.
			w.checkExport(w.contents(plain))
		}
		release()
		w.must(w.Rollback("s", tag))
		return saved
	}
	release()
	if random.IntN(5) > 0 {
		w.must(w.Snapshot("s", tag, nil))
	}
	return plain
}

func (w *workshop) checkView(plain string) {
	w.Helper()
	mount, release := w.attach(w.request("s"))
	defer release()
	w.equal("the mount", w.contents(mount), w.contents(plain))
}

// checkDiff has git apply the diff. git keeps no directories, and one bit of a mode.
func (w *workshop) checkDiff(want map[string]string) {
	w.Helper()
	asGitSees := func(files map[string]string) map[string]string {
		files = maps.Clone(files)
		for name, description := range files {
			mode, content, _ := strings.Cut(description, " ")
			if files[name] = mode[:1] + mode[3:4] + content; mode[0] == 'd' {
				delete(files, name)
			}
		}
		return files
	}
	patched := w.clone(w.base)
	w.must(os.WriteFile(patched+".diff", []byte(w.diff("s", session.DiffOptions{})), 0o600))
	w.shell(patched, "find . -mindepth 1 -type d -empty -delete; git apply --allow-empty --whitespace=nowarn "+patched+".diff")
	w.equal("the patched tree", asGitSees(w.contents(patched)), asGitSees(want))
}

// checkExport unpacks the layer as the image specification says.
func (w *workshop) checkExport(want map[string]string) {
	w.Helper()
	var layer bytes.Buffer
	w.must(w.Export(&layer, "s"))
	unpacked := w.clone(w.base)
	for archive := tar.NewReader(&layer); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		w.must(err)
		name := filepath.Join(unpacked, strings.TrimPrefix(header.Name, "workspace/"))
		if deleted, isWhiteout := strings.CutPrefix(filepath.Base(name), ".wh."); isWhiteout {
			w.must(os.RemoveAll(filepath.Join(filepath.Dir(name), deleted)))
			continue
		}
		if old, err := os.Lstat(name); err == nil && (!old.IsDir() || header.Typeflag != tar.TypeDir) {
			w.must(os.RemoveAll(name))
		}
		switch mode := fs.FileMode(header.Mode); header.Typeflag {
		case tar.TypeDir:
			w.must(errors.Join(os.MkdirAll(name, mode), os.Chmod(name, mode)))
		case tar.TypeSymlink:
			w.must(os.Symlink(header.Linkname, name))
		default:
			content, err := io.ReadAll(archive)
			w.must(errors.Join(err, os.WriteFile(name, content, mode)))
		}
	}
	w.equal("the unpacked layer", w.contents(unpacked), want)
}
