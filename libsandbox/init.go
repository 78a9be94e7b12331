package libsandbox

import (
	"fmt"
	"os"
	"runtime"

	"github.com/opencontainers/runc/libcontainer"

	// libcontainer leaves these two for the program to link: the C code that
	// enters namespaces before Go starts, and the device cgroup's manager.
	_ "github.com/opencontainers/cgroups/devices"
	_ "github.com/opencontainers/runc/libcontainer/nsenter"

	"github.com/agentrun/agentrun/internal/reexec"
)

func init() { //nolint:gochecknoinits // It is the only moment at which the lock below works.
	// Init must run on the main thread, as that is the one that libcontainer's
	// parent watches. Only a lock taken this early keeps main there.
	if isContainerInit() {
		runtime.LockOSThread()
	}
}

func isContainerInit() bool { return len(os.Args) == 2 && os.Args[1] == "init" }

// Init must be the first call in main. Sandboxes and their helpers start as
// copies of the running program; in such a copy, Init does that job and never
// returns.
func Init() {
	if isContainerInit() {
		if err := acceptHandoff(); err != nil {
			fmt.Fprintln(os.Stderr, "agentrun init:", err)
			os.Exit(255)
		}
		libcontainer.Init()
	}
	reexec.Dispatch(pathRoles(), networkRoles(), credentialRoles(), sessionRoles())
}
