package rig

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
)

type idList struct {
	sync.Mutex
	ids []string
}

func (l *idList) add(id string) {
	l.Lock()
	defer l.Unlock()
	l.ids = append(l.ids, id)
}

func (l *idList) all() []string {
	l.Lock()
	defer l.Unlock()
	return slices.Clone(l.ids)
}

func (r *Runtime) cleanUp() {
	if len(r.stateDirs()) > 0 {
		for id := range strings.FieldsSeq(r.Do("list", "--quiet").OK()) {
			r.Do("delete", "--force", id).OK()
		}
	}
	r.CheckNothingLeft()
}

// CheckNothingLeft fails the test if any container of this runtime has left
// state, a mount or a cgroup. A container's processes would keep its cgroup
// alive; helper processes are looked for when the world ends.
func (r *Runtime) CheckNothingLeft() {
	r.t.Helper()
	left := r.stateDirs()
	for _, dir := range []string{r.Root, r.DataDir} {
		mounts, err := mountsBelow(dir)
		Must(r.t, err)
		left = append(left, mounts...)
	}
	for _, id := range r.launched.all() {
		left = append(left, CgroupDirs(cgroupOf(id))...)
	}
	if len(left) > 0 {
		r.t.Errorf("left behind:\n%s", strings.Join(left, "\n"))
	}
}

// stateDirs lists what is under the root, but for empty folders that belong to no container.
func (r *Runtime) stateDirs() []string {
	left, _ := filepath.Glob(filepath.Join(r.Root, "*", "*"))
	for _, id := range r.launched.all() {
		dir, _ := filepath.Glob(filepath.Join(r.Root, id))
		left = append(left, dir...)
	}
	return left
}

// Helpers returns agentrun's helper processes in the whole world: each pid,
// with its argv[0]. Those of parallel tests are among them.
func Helpers() map[int]string {
	helpers := map[int]string{}
	paths, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	for _, path := range paths {
		cmdline, _ := os.ReadFile(path) // A process that has gone is no helper.
		if name, _, _ := strings.Cut(string(cmdline), "\x00"); strings.HasPrefix(name, "agentrun:") {
			pid, _ := strconv.Atoi(filepath.Base(filepath.Dir(path)))
			helpers[pid] = name
		}
	}
	return helpers
}

func checkNoHelperRemains() error {
	if !poll(func() bool { return len(Helpers()) == 0 }) {
		return fmt.Errorf("helper processes outlived their containers: %v", Helpers())
	}
	return nil
}
