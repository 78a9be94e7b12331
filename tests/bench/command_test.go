package bench

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"time"

	"golang.org/x/sys/unix"
)

// timeCommand runs a command to its end. Its errors go to a file in memory,
// since a detached container would hold a pipe open.
func timeCommand(cmd *exec.Cmd) (time.Duration, error) {
	fd, err := unix.MemfdCreate("stderr", unix.MFD_CLOEXEC)
	if err != nil {
		return 0, err
	}
	stderr := os.NewFile(uintptr(fd), "stderr")
	defer stderr.Close()
	cmd.Stderr = stderr

	start := time.Now()
	err = cmd.Run()
	elapsed := time.Since(start)
	if err != nil {
		said, _ := io.ReadAll(io.NewSectionReader(stderr, 0, 4096))
		return 0, fmt.Errorf("%s: %w: %s", cmd, err, said)
	}
	return elapsed, nil
}
