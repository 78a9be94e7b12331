// Package rig runs end-to-end tests against the built binary, inside a sealed
// world that has no link to this machine's network.
//
//	func TestMain(m *testing.M) { rig.Main(m) }
//
//	func TestEcho(t *testing.T) {
//		got := rig.NewRuntime(t).Run(rig.NewBundle(t, "echo", "hello")).OK()
//		...
//	}
//
// These variables change how it works:
//
//	AGENTRUN_BINARY   test this binary, and don't build one
//	AGENTRUN_PROBE    likewise for tests/probe
//	AGENTRUN_GUEST=1  this is a throwaway machine with no network: make no namespaces
//	CI=true           a missing rig fails the test, and doesn't skip it
package rig

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"slices"
	"sync"
	"syscall"
	"testing"
)

// The test binary runs three times over. The first process stays outside, to
// build and to clean up. The second is the world's pid 1, so that everything in
// the world dies with it. The third runs the tests.
const (
	stageVariable = "AGENTRUN_RIG_STAGE"
	stageInit     = "init"
	stageTests    = "tests"
)

// Main runs a package's tests in a new world, and exits. The fetch functions
// run first and outside it, where they can reach a package registry. If one
// fails, the tests that need its work must call Missing.
func Main(m *testing.M, fetch ...func() error) {
	flag.Parse()
	var code int
	var err error
	switch stage := os.Getenv(stageVariable); {
	case stage == stageInit:
		code, err = runInit()
	case stage == stageTests:
		code, err = runTests(m)
	case os.Geteuid() != 0:
		code = m.Run() // Each test that asks for a rig says that it needs root.
	default:
		code, err = runOutside(fetch)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "rig:", err)
		code = 1
	}
	os.Exit(code)
}

func runOutside(fetch []func() error) (code int, err error) {
	sweepAbandonedWorlds()
	remove, err := makeWorldDir()
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, remove()) }()
	if err := installPrograms(); err != nil {
		return 0, err
	}
	for _, step := range fetch {
		if err := step(); err != nil {
			fmt.Fprintln(os.Stderr, "rig:", err)
		}
	}

	world := stageCommand(stageInit)
	world.SysProcAttr.Cloneflags = worldNamespaces
	if inGuest() {
		world = stageCommand(stageTests)
	}
	if err := startStage(world); err != nil {
		return 0, fmt.Errorf("start the world: %w", err)
	}
	_ = world.Wait() // The exit status says it all.
	return exitCode(world.ProcessState.Sys().(syscall.WaitStatus)), nil
}

func runInit() (int, error) {
	if err := seal(); err != nil {
		return 0, fmt.Errorf("seal the world: %w", err)
	}
	// The kernel waits for ever for a frozen process to die.
	defer thawCgroups(CgroupParent())
	tests := stageCommand(stageTests)
	if err := startStage(tests); err != nil {
		return 0, err
	}
	for {
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &status, 0, nil)
		if err != nil && !errors.Is(err, syscall.EINTR) {
			return 0, fmt.Errorf("reap: %w", err)
		}
		if pid == tests.Process.Pid {
			return exitCode(status), nil
		}
	}
}

func runTests(m *testing.M) (int, error) {
	code := m.Run()
	for _, stop := range slices.Backward(atExit.funcs) {
		stop()
	}
	if code != 0 {
		return code, nil
	}
	return 0, checkNoHelperRemains()
}

var atExit struct {
	sync.Mutex
	funcs []func()
}

// AtExit runs stop after the last test. It is for daemons that tests share.
func AtExit(stop func()) {
	atExit.Lock()
	defer atExit.Unlock()
	atExit.funcs = append(atExit.funcs, stop)
}

func stageCommand(stage string) *exec.Cmd {
	return &exec.Cmd{
		Path:        "/proc/self/exe",
		Args:        os.Args,
		Env:         append(os.Environ(), stageVariable+"="+stage, "TMPDIR="+WorldDir()),
		Stdout:      os.Stdout,
		Stderr:      os.Stderr,
		SysProcAttr: &syscall.SysProcAttr{},
	}
}

// startStage starts the next stage, which gets this one's signals and dies with it.
func startStage(cmd *exec.Cmd) error {
	runtime.LockOSThread() // The parent whose death counts is the thread.
	cmd.SysProcAttr.Pdeathsig = syscall.SIGKILL
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM, syscall.SIGQUIT, syscall.SIGHUP)
	if err := cmd.Start(); err != nil {
		return err
	}
	go func() {
		for received := range signals {
			_ = cmd.Process.Signal(received) // It may have gone already.
		}
	}()
	return nil
}

func inGuest() bool { return os.Getenv("AGENTRUN_GUEST") != "" }
