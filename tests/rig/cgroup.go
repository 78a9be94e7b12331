package rig

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
)

const cgroupMount = "/sys/fs/cgroup"

// CgroupParent is the cgroup under which the world's containers belong. It is
// removed, with all below it, when the world ends.
func CgroupParent() string { return "/" + filepath.Base(WorldDir()) }

// CgroupDirs returns a cgroup's folder in each hierarchy that has it.
func CgroupDirs(cgroup string) []string {
	unified, _ := filepath.Glob(filepath.Join(cgroupMount, cgroup))
	legacy, _ := filepath.Glob(filepath.Join(cgroupMount, "*", cgroup))
	return append(unified, legacy...)
}

// cgroupTree lists the folders of a cgroup and its descendants, parents first.
func cgroupTree(cgroup string) []string {
	var dirs []string
	for _, top := range CgroupDirs(cgroup) {
		_ = filepath.WalkDir(top, func(path string, entry fs.DirEntry, err error) error {
			if err == nil && entry.IsDir() {
				dirs = append(dirs, path)
			}
			return nil
		})
	}
	return dirs
}

func thawCgroups(cgroup string) {
	for _, dir := range cgroupTree(cgroup) {
		// Only version 1's freezer has the file, and only it holds back SIGKILL.
		_ = os.WriteFile(filepath.Join(dir, "freezer.state"), []byte("THAWED"), 0)
	}
}

func removeCgroups(cgroup string) error {
	thawCgroups(cgroup)
	var err error
	poll(func() bool {
		err = nil
		for _, dir := range slices.Backward(cgroupTree(cgroup)) {
			err = errors.Join(err, os.Remove(dir))
		}
		return len(CgroupDirs(cgroup)) == 0
	})
	if len(CgroupDirs(cgroup)) > 0 {
		return fmt.Errorf("remove cgroup %s: %w", cgroup, err)
	}
	return nil
}
