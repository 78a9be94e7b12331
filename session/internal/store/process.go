package store

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// Process identifies a process for ever: a pid alone is reused.
type Process struct {
	Boot string `json:"boot"`
	// Namespace is the pid namespace in which PID counts.
	Namespace string `json:"namespace"`
	PID       int    `json:"pid"`
	// Started is in clock ticks since Boot.
	Started string `json:"started"`
}

// Identify returns the identity of a live process.
func Identify(pid int) (Process, error) {
	process, err := here()
	if err != nil {
		return process, err
	}
	process.PID = pid
	process.Started, err = startTime(pid)
	return process, err
}

// Alive reports whether the process may still run. In doubt, it does.
func (p Process) Alive() bool {
	local, err := here()
	if err != nil {
		return true
	}
	if p.Boot != local.Boot {
		return false
	}
	if p.Namespace != local.Namespace {
		return true
	}
	started, err := startTime(p.PID)
	if err != nil {
		return !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, unix.ESRCH)
	}
	return started == p.Started
}

// SameBoot reports whether the machine has been up since the process began.
func (p Process) SameBoot() bool {
	local, err := here()
	return err != nil || p.Boot == local.Boot
}

func here() (Process, error) {
	boot, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	if err != nil {
		return Process{}, err
	}
	namespace, err := os.Readlink("/proc/self/ns/pid")
	return Process{Boot: strings.TrimSpace(string(boot)), Namespace: namespace}, err
}

// startTime fails with ESRCH for a process that has ended but isn't reaped.
func startTime(pid int) (string, error) {
	stat, err := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
	if err != nil {
		return "", err
	}
	// These count from the field after the name, which may hold anything.
	const state, threads, started = 0, 17, 19
	fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
	if len(fields) <= started {
		return "", fmt.Errorf("process %d has a malformed stat file", pid)
	}
	// A process whose first thread has exited looks like a zombie, yet runs.
	if fields[state] == "Z" && fields[threads] == "1" {
		return "", fmt.Errorf("process %d: %w", pid, unix.ESRCH)
	}
	return fields[started], nil
}
