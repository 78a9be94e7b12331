package session_test

import (
	"errors"
	"fmt"
	"os"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/agentrun/agentrun/session"
)

func TestRollbackGoesBackAndForth(t *testing.T) {
	w := newWorkshop(t, "")
	for _, tag := range []string{"one", "two"} {
		w.agent("s", "echo "+tag+" >f")
		w.must(w.Snapshot("s", tag, nil))
	}
	w.fails(w.Snapshot("s", "one", nil), "already")
	w.fails(w.Snapshot("s", "a/b", nil), "can't name a snapshot")
	w.fails(w.Rollback("s", "three"), "no snapshot")
	for _, tag := range []string{"one", "two", "one"} {
		w.must(w.Rollback("s", tag))
		w.equal("the file", w.agent("s", "cat f; echo scribble >f"), tag+"\n")
	}
	w.equal("layers", w.shell(w.data, "ls sessions/.layers/* | wc -l"), "3\n")
}

func TestASnapshotOfARunningSessionIsTakenWhileFrozen(t *testing.T) {
	w := newWorkshop(t, "")
	mount, release := w.attach(w.request("s"))
	file, err := os.Create(mount + "/log")
	w.must(err)
	write := func(text string) error { _, err := file.WriteString(text); return err }
	w.must(w.Snapshot("s", "tag", func(containers []session.Container) (func() error, error) {
		w.equal("the frozen", containers, []session.Container{w.request("s").Container})
		return func() error { return write(" after") }, write("before")
	}))
	w.fails(w.Rollback("s", "tag"), "is running")
	w.must(file.Close())
	release()
	w.must(w.Rollback("s", "tag"))
	w.equal("the file", w.agent("s", "cat log"), "before")
}

func TestForksAreIndependentAndTheLastFreesTheLayers(t *testing.T) {
	inBothModes(t, "echo base >f", func(w *workshop) {
		w.agent("s", "echo one >>f")
		w.must(w.Snapshot("s", "tag", nil))
		w.agent("s", "echo two >>f")
		w.must(w.Fork("s", "tag", "early", nil))
		w.must(w.Fork("s", "", "late", nil))
		w.fails(w.Fork("s", "", "late", nil), "exists")
		w.agent("s", "echo three >>f")
		w.must(w.Remove("s", true))
		w.must(w.Sweep())
		w.equal("early", w.agent("early", "cat f; rm f"), "base\none\n")
		w.equal("late", w.agent("late", "cat f"), "base\none\ntwo\n")
		w.must(errors.Join(w.Remove("early", true), w.Remove("late", true)))
		w.storeIsEmpty()
	})
}

func TestRestoreKeepsLaterWorkOrForks(t *testing.T) {
	w := newWorkshop(t, "")
	w.agent("s", "echo checkpointed >f")
	w.must(w.Snapshot("s", "tag", nil))
	w.agent("s", "echo later >f")
	restore := func(name, namespace string) error {
		request := w.request(name)
		request.Resume, request.Namespace = true, namespace
		return w.Restore("s", "tag", request)
	}
	w.fails(restore("s", "other"), "Kubernetes namespace")
	w.must(restore("fork", ""))
	w.equal("the files", w.agent("fork", "cat f")+w.agent("s", "cat f"), "checkpointed\nlater\n")

	for range 2 {
		w.must(restore("s", ""))
		w.equal("the file", w.agent("s", "cat f"), "checkpointed\n")
	}
	infos, err := w.List()
	w.must(err)
	w.equal("snapshots", len(infos[1].Snapshots), 2)
	w.must(w.Rollback("s", infos[1].Snapshots[1]))
	w.equal("the later work", w.agent("s", "cat f"), "later\n")
}

func TestForksComeAndGoAtOnceWithoutLosingALayer(t *testing.T) {
	w := newWorkshop(t, "")
	w.agent("s", "echo shared >f")
	cycle := func(name string) error {
		request := w.request(name)
		request.Resume = true
		if err := errors.Join(w.Fork("s", "", name, nil), w.Sweep()); err != nil {
			return err
		}
		for range 2 {
			attachment, err := w.Attach(request)
			if err != nil {
				return err
			}
			err = os.Rename(attachment.Mounts[0]+"/f", attachment.Mounts[0]+"/g")
			err = errors.Join(err, os.Rename(attachment.Mounts[0]+"/g", attachment.Mounts[0]+"/f"))
			if err := errors.Join(err, w.Release(name, request.Container), w.Sweep()); err != nil {
				return err
			}
		}
		return w.Remove(name, true)
	}
	var group errgroup.Group
	group.SetLimit(8)
	for i := range 80 {
		group.Go(func() error { return cycle(fmt.Sprint("fork", i)) })
	}
	w.must(group.Wait())
	w.must(errors.Join(w.Remove("s", true), w.Sweep()))
	w.storeIsEmpty()
}

func TestSixHundredSnapshotsAllStayUsable(t *testing.T) {
	w := newWorkshop(t, "")
	for i := range 600 {
		mount, release := w.attach(w.request("s"))
		w.must(os.WriteFile(mount+"/count", fmt.Append(nil, i), 0o644))
		release()
		w.must(w.Snapshot("s", fmt.Sprint(i), nil))
	}
	for _, tag := range []string{"0", "31", "32", "300", "599"} {
		w.must(w.Rollback("s", tag))
		w.equal("the file", w.agent("s", "cat count"), tag)
	}
}

func TestRemoveKeepsUnappliedWorkUnlessForced(t *testing.T) {
	w := newWorkshop(t, "")
	refused := func() {
		t.Helper()
		if err := w.Remove("s", false); !errors.Is(err, session.ErrUnapplied) {
			t.Fatalf("got %v, want a refusal", err)
		}
	}
	w.agent("s", "touch first")
	refused()
	w.must(w.Snapshot("s", "first", nil))
	w.agent("s", "touch second")
	w.must(w.Snapshot("s", "second", nil))
	w.must(w.Rollback("s", "first"))
	w.apply("s", session.ApplyOptions{})
	refused()

	w.must(w.Rollback("s", "second"))
	_, release := w.attach(w.request("s"))
	w.fails(w.Remove("s", true), "is running")
	release()
	w.apply("s", session.ApplyOptions{})
	w.must(w.Remove("s", false))
	w.storeIsEmpty()
}
