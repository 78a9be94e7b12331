package confine

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"sync"
	"testing"

	"golang.org/x/sys/unix"
)

// attempts are harmless, and none fails with ENOSYS in an ordinary process.
func attempts() map[string]func() error {
	return map[string]func() error{
		"open":   func() error { _, err := unix.Open("/", unix.O_RDONLY, 0); return err },
		"socket": func() error { _, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM, 0); return err },
		"execve": func() error { return unix.Exec("/nonexistent", nil, nil) },
		"kill":   func() error { return unix.Kill(os.Getpid(), 0) },
		"tgkill": func() error { return unix.Tgkill(-1, -1, 0) },
		"chroot": func() error { return unix.Chroot("/nonexistent") },
		"fork": func() error {
			_, _, errno := unix.RawSyscall(unix.SYS_CLONE, unix.CLONE_SIGHAND, 0, 0) // invalid without CLONE_VM
			return errno
		},
	}
}

func TestTheFilterStopsEveryThreadButLetsGoRun(t *testing.T) {
	const variable = "CONFINE_TEST_CHILD"
	if os.Getenv(variable) != "" {
		runFiltered()
	}
	for name, attempt := range attempts() {
		if errors.Is(attempt(), unix.ENOSYS) {
			t.Errorf("%s fails without the filter", name)
		}
	}
	child := exec.Command(os.Args[0], "-test.run", t.Name())
	child.Env = append(os.Environ(), variable+"=1")
	if output, err := child.CombinedOutput(); err != nil || string(output) != "done" {
		t.Errorf("%v: %s", err, output)
	}
}

func runFiltered() {
	if err := loadFilter(); err != nil {
		panic(err)
	}
	// Each holds a thread until all have one, so some are old and some new.
	const threads = 32
	var started, finished sync.WaitGroup
	started.Add(threads)
	for range threads {
		finished.Go(func() {
			runtime.LockOSThread()
			started.Done()
			started.Wait()
			for name, attempt := range attempts() {
				if err := attempt(); !errors.Is(err, unix.ENOSYS) {
					fmt.Printf("%s gave %v\n", name, err)
				}
			}
		})
	}
	finished.Wait()
	runtime.GC()
	fmt.Print("done")
	unix.Exit(0)
}
