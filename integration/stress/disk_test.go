package stress

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/agentrun/agentrun/tests/rig"
)

// A shortage leaves a disk with room for so many more units, until it is undone.
type shortage func(t *testing.T, disk string, room uint64) (undo func())

var shortages = map[string]shortage{
	"blocks": func(t *testing.T, disk string, room uint64) func() {
		// A size of zero would mean no limit.
		ballast := rig.WriteFile(t, filepath.Join(disk, ".ballast"), "ballast")
		usage := usageOf(t, disk)
		remount(t, disk, fmt.Sprintf("nr_blocks=%d", usage.Blocks-usage.Bfree+room))
		return func() {
			remount(t, disk, roomy)
			rig.Must(t, os.Remove(ballast))
		}
	},
	"inodes": func(t *testing.T, disk string, room uint64) func() {
		usage := usageOf(t, disk)
		remount(t, disk, fmt.Sprintf("nr_inodes=%d", usage.Files-usage.Ffree+room))
		return func() { remount(t, disk, fmt.Sprintf("nr_inodes=%d", usage.Files)) }
	},
}

func usageOf(t *testing.T, disk string) (usage unix.Statfs_t) {
	rig.Must(t, unix.Statfs(disk, &usage))
	return usage
}

func remount(t *testing.T, disk, options string) {
	t.Helper()
	rig.Must(t, unix.Mount("", disk, "", unix.MS_REMOUNT, options))
}

// starve gives an attempt more and more room until it succeeds, so that each of
// its writes is in turn the one that fails. A sample takes longer strides.
func starve(t *testing.T, attempt func(l *lab, squeeze func(disk string) (undo func())) rig.Result) {
	for unit, short := range shortages {
		t.Run(unit, func(t *testing.T) {
			l := newLab(t)
			for room := uint64(0); room < 200; room += uint64(sized(1+int(room), 1)) {
				got := attempt(l, func(disk string) func() { return short(t, disk, room) })
				if got.Code == 0 && room == 0 {
					t.Fatalf("want a failure, with no room at all, from %s", got)
				} else if got.Code == 0 {
					return
				}
				got.Fails(unix.ENOSPC.Error())
			}
			t.Fatal("it never had enough room")
		})
	}
}

func TestDiskFullAtCreateStartsNothingAndLosesNothing(t *testing.T) {
	create := func(l *lab, undo func(), flags ...string) rig.Result {
		c := l.agent()
		got := c.Launch("create", flags...).Wait()
		if got.Code != 0 {
			l.expectNothingLeft()
		}
		l.finish(c)
		undo()
		return got
	}
	t.Run("new session", func(t *testing.T) {
		starve(t, func(l *lab, squeeze func(string) func()) rig.Result { return create(l, squeeze(l.plain.DataDir)) })
	})
	t.Run("resumed session", func(t *testing.T) {
		starve(t, func(l *lab, squeeze func(string) func()) rig.Result {
			name, work := l.stoppedSession()
			defer l.expectWorkKept(name, work)
			return create(l, squeeze(l.plain.DataDir), "--session", name, "--resume")
		})
	})
	t.Run("state folder", func(t *testing.T) {
		starve(t, func(l *lab, squeeze func(string) func()) rig.Result {
			root := newDisk(l.t, roomy)
			l.plain.Root = filepath.Join(root, "state")
			l.runtime = l.plain.With("--root", l.plain.Root, "--policy", "lab")
			l.baseline = l.takeCensus()
			return create(l, squeeze(root))
		})
	})
}

func TestDiskFullAtASnapshotLeavesTheAgentRunning(t *testing.T) {
	starve(t, func(l *lab, squeeze func(string) func()) rig.Result {
		c := l.startAgent()
		undo := squeeze(l.plain.DataDir)
		got := l.plain.Do("session", "snapshot", c.ID, "tag")
		l.expectServed(c, l.api)
		l.finish(c)
		undo()
		l.expectWorkKept(c.ID, c.Stdout())
		return got
	})
}

func TestDiskFullAtApplyLeavesWholeFilesAndCanBeFinished(t *testing.T) {
	starve(t, func(l *lab, squeeze func(string) func()) rig.Result {
		name, work := l.stoppedSession()
		want, _ := workOf(work)
		undo := squeeze(l.workspace)
		got := l.plain.Do("session", "apply", "--yes", name)
		undo()
		l.expectWholeFiles(want)
		l.plain.Do("session", "apply", "--yes", name).OK()
		if files := l.hostFiles(); files != want {
			l.t.Fatalf("after a second apply the host has %s\nwant %s", files, want)
		}
		l.resetWorkspace()
		return got
	})
}

// setReadOnly changes the mount, not the file system, which has files open for writing.
func setReadOnly(t *testing.T, disk string, readOnly bool) {
	change := unix.MountAttr{Attr_clr: unix.MOUNT_ATTR_RDONLY}
	if readOnly {
		change = unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY}
	}
	var err error
	rig.Eventually(t, "a moment with no write under way", func() bool {
		err = unix.MountSetattr(unix.AT_FDCWD, disk, 0, &change)
		return !errors.Is(err, unix.EBUSY)
	})
	rig.Must(t, err)
}

func TestDiskReadOnlyRefusesOnlyWhatMustWrite(t *testing.T) {
	l := newLab(t)
	name, work := l.stoppedSession()
	setReadOnly(t, l.plain.DataDir, true)
	l.container(l.plain, "echo fine").Launch("run").Wait().Prints("fine")
	gated := l.plain.WithPolicy(l.gatedPolicy())
	for _, c := range []func() rig.Result{
		func() rig.Result { return l.agent().Launch("run").Wait() },
		func() rig.Result { return l.agent().Launch("run", "--session", name, "--resume").Wait() },
		func() rig.Result { return l.container(gated, "echo tried").Launch("run").Wait() },
		func() rig.Result { return l.plain.Do("session", "snapshot", name, "tag") },
		func() rig.Result { return l.plain.Do("session", "rm", "--yes", name) },
	} {
		if got := c().Fails("read-only"); strings.Contains(got.Stdout, "tried") {
			t.Errorf("the program ran: %s", got)
		}
		l.expectNothingLeft()
	}
	l.plain.Do("session", "diff", name).Says("+more").OK()
	setReadOnly(t, l.plain.DataDir, false)
	l.expectWorkKept(name, work)
}

func TestDiskTurningReadOnlyLeavesASandboxSealedAndDeletable(t *testing.T) {
	l := newLab(t)
	c := l.startAgent()
	setReadOnly(t, l.plain.DataDir, true)
	l.expectEnterable(c)
	l.expectServed(c, l.api)
	l.finish(c)
	setReadOnly(t, l.plain.DataDir, false)
	l.expectWorkKept(c.ID, c.Stdout())
}
