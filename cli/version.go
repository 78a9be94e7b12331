package cli

import (
	"fmt"
	"runtime"

	"github.com/opencontainers/runc/libcontainer/seccomp"
	"github.com/opencontainers/runtime-spec/specs-go"
	"github.com/urfave/cli/v2"

	"github.com/agentrun/agentrun/internal/version"
)

// Docker takes the last line that has the word "version", so only one does.
func printVersion(c *cli.Context) {
	fmt.Fprintf(c.App.Writer, "agentrun version %s\ncommit: %s\nspec: %s\ngo: %s\n", version.Version, version.Commit, specs.Version, runtime.Version())
	if seccomp.Enabled {
		fmt.Fprintln(c.App.Writer, "libseccomp:", libseccompVersion())
	} else {
		fmt.Fprintln(c.App.Writer, "libseccomp: missing; build with -tags seccomp to run hardened containers")
	}
}

func libseccompVersion() string {
	major, minor, patch := seccomp.Version()
	return fmt.Sprintf("%d.%d.%d", major, minor, patch)
}
