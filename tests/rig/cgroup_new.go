package rig

import (
	"os"
	"path/filepath"
	"testing"
)

// NewCgroup returns a new cgroup that a process can join in every hierarchy. It goes with the world.
func NewCgroup(t testing.TB) string {
	t.Helper()
	Require(t)
	cgroup := cgroupOf(uniqueName("cgroup"))
	Must(t, makeCgroup(cgroup))
	return cgroup
}

// makeCgroup makes a cgroup and its parents in each hierarchy.
func makeCgroup(cgroup string) error {
	if cgroup == "/" {
		return nil
	}
	if err := makeCgroup(filepath.Dir(cgroup)); err != nil {
		return err
	}
	hierarchies, _ := filepath.Glob(filepath.Join(cgroupMount, "*", filepath.Dir(cgroup), "cgroup.procs"))
	if _, err := os.Stat(filepath.Join(cgroupMount, "cgroup.procs")); err == nil {
		hierarchies = []string{filepath.Join(cgroupMount, filepath.Dir(cgroup), "cgroup.procs")}
	}
	for _, procs := range hierarchies {
		parent := filepath.Dir(procs)
		dir := filepath.Join(parent, filepath.Base(cgroup))
		if err := os.MkdirAll(dir, 0o755); err != nil {
			return err
		}
		// Version 1 starts a cpuset empty, and then nothing can join it.
		for _, file := range []string{"cpuset.cpus", "cpuset.mems"} {
			if value, err := os.ReadFile(filepath.Join(parent, file)); err == nil {
				if err := os.WriteFile(filepath.Join(dir, file), value, 0); err != nil {
					return err
				}
			}
		}
	}
	return nil
}
