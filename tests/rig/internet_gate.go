package rig

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
)

// GateOf returns the pids of the gate and supervisor that serve a process's
// network namespace. Each is zero if there is none.
func GateOf(t testing.TB, pid int) (gate, supervisor int) {
	t.Helper()
	namespace, err := os.Stat(fmt.Sprintf("/proc/%d/ns/net", pid))
	Must(t, err)
	helpers := Helpers()
	for helper, name := range helpers {
		if name == "agentrun:supervisor" && holds(helper, namespace) {
			supervisor = helper
		}
	}
	for helper, name := range helpers {
		if name == "agentrun:gate" && supervisor != 0 && ProcessStatus(helper, "PPid") == strconv.Itoa(supervisor) {
			gate = helper
		}
	}
	return gate, supervisor
}

func holds(pid int, file os.FileInfo) bool {
	descriptors, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", pid))
	for _, descriptor := range descriptors {
		if open, err := os.Stat(descriptor); err == nil && os.SameFile(open, file) {
			return true
		}
	}
	return false
}

// ProcessStatus returns a field of /proc/PID/status, or "" if the process has gone.
func ProcessStatus(pid int, field string) string {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	_, value, _ := strings.Cut("\n"+string(status), "\n"+field+":")
	value, _, _ = strings.Cut(value, "\n")
	return strings.TrimSpace(value)
}
