package rig

import (
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// The pid files of the world's dockerd, and of the containerd that dies with it.
const (
	dockerdPidFile           = "/run/docker.pid"
	dockersContainerdPidFile = "/run/docker/containerd/containerd.pid"
)

func pidIn(file string) int {
	text, _ := os.ReadFile(file)
	pid, _ := strconv.Atoi(strings.TrimSpace(string(text)))
	return pid
}

// KillDaemon sends SIGKILL to the dockerd that this process started, and reports
// whether it could. No other test may be using Docker.
func (d *Docker) KillDaemon() bool {
	pid := pidIn(dockerdPidFile)
	return ProcessStatus(pid, "PPid") == strconv.Itoa(os.Getpid()) && unix.Kill(pid, unix.SIGKILL) == nil
}

// RestartDaemon follows KillDaemon, as a service manager would.
func (d *Docker) RestartDaemon() {
	d.t.Helper()
	Eventually(d.t, "the daemons to end", func() bool {
		return ProcessStatus(pidIn(dockerdPidFile), "Pid")+ProcessStatus(pidIn(dockersContainerdPidFile), "Pid") == ""
	})
	Must(d.t, launchDockerd())
}
