package cli

import (
	"fmt"
	"net"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/opencontainers/runc/libcontainer"
	"github.com/urfave/cli/v2"
	"golang.org/x/sys/unix"

	"github.com/agentrun/agentrun/libsandbox"
)

func checkpointCommands() []*cli.Command {
	return []*cli.Command{checkpointCommand(), restoreCommand()}
}

func checkpointCommand() *cli.Command {
	return &cli.Command{
		Name:      "checkpoint",
		Usage:     "save a running container with CRIU",
		ArgsUsage: "ID",
		Flags: append(criuFlags(),
			&cli.StringFlag{Name: "parent-path", Usage: "save only what changed since the pre-dump in `DIR`, relative to --image-path"},
			&cli.BoolFlag{Name: "pre-dump", Usage: "save only memory, and leave the container running"},
			&cli.BoolFlag{Name: "leave-running", Usage: "don't end and delete the container"},
			&cli.BoolFlag{Name: "tcp-skip-in-flight", Usage: "skip TCP connections that aren't yet accepted"},
			&cli.BoolFlag{Name: "link-remap", Usage: "link unlinked files back where possible"},
			&cli.StringFlag{Name: "page-server", Usage: "send memory to, or with --lazy-pages serve it at, `ADDRESS:PORT`"},
			&cli.IntFlag{Name: "status-fd", Value: -1, Usage: "write a zero byte to `FD` once lazy pages can be fetched"},
		),
		Action: onSandbox(func(c *cli.Context, sandbox *libsandbox.Sandbox) error {
			options, err := criuOptions(c)
			if err != nil {
				return err
			}
			return sandbox.Checkpoint(options)
		}),
	}
}

// criuFlags are those that checkpoint and restore share.
func criuFlags() []cli.Flag {
	return []cli.Flag{
		&cli.StringFlag{Name: "image-path", Usage: "the checkpoint's `DIR` (default: ./checkpoint)"},
		&cli.StringFlag{Name: "work-path", Usage: "put CRIU's logs in `DIR` (default: the checkpoint's)"},
		&cli.BoolFlag{Name: "tcp-established", Usage: "allow open TCP connections"},
		&cli.BoolFlag{Name: "ext-unix-sk", Usage: "allow unix sockets whose peer is outside the container"},
		&cli.BoolFlag{Name: "shell-job", Usage: "allow a session and a terminal from outside the container"},
		&cli.BoolFlag{Name: "file-locks", Usage: "allow file locks"},
		&cli.BoolFlag{Name: "lazy-pages", Usage: "move memory on demand, with userfaultfd"},
		&cli.BoolFlag{Name: "auto-dedup", Usage: "drop pages from images that no longer need them"},
		&cli.StringFlag{Name: "manage-cgroups-mode", Usage: "how CRIU treats cgroups: `MODE` is soft (the default), full, strict or ignore"},
		&cli.StringSliceFlag{Name: "empty-ns", Usage: "leave out a namespace's contents; `TYPE` is network, which always is"},
	}
}

// criuOptions reads the flags of either command. Those of the other are unset.
func criuOptions(c *cli.Context) (libcontainer.CriuOpts, error) {
	options := libcontainer.CriuOpts{
		ImagesDirectory:         c.String("image-path"),
		WorkDirectory:           c.String("work-path"),
		ParentImage:             c.String("parent-path"),
		PreDump:                 c.Bool("pre-dump"),
		LeaveRunning:            c.Bool("leave-running"),
		TcpEstablished:          c.Bool("tcp-established"),
		TcpSkipInFlight:         c.Bool("tcp-skip-in-flight"),
		LinkRemap:               c.Bool("link-remap"),
		ExternalUnixConnections: c.Bool("ext-unix-sk"),
		ShellJob:                c.Bool("shell-job"),
		FileLocks:               c.Bool("file-locks"),
		LazyPages:               c.Bool("lazy-pages"),
		AutoDedup:               c.Bool("auto-dedup"),
		ManageCgroupsMode:       c.String("manage-cgroups-mode"),
		LsmProfile:              c.String("lsm-profile"),
		LsmMountContext:         c.String("lsm-mount-context"),
		StatusFd:                -1,
		// Interfaces and addresses are the engine's to make.
		EmptyNs: unix.CLONE_NEWNET,
	}
	if c.IsSet("status-fd") {
		options.StatusFd = c.Int("status-fd")
	}
	if mode := options.ManageCgroupsMode; !slices.Contains([]string{"", "soft", "full", "strict", "ignore"}, mode) {
		return options, fmt.Errorf("invalid --manage-cgroups-mode %q: use soft, full, strict or ignore", mode)
	}
	for _, namespace := range c.StringSlice("empty-ns") {
		if namespace != "network" {
			return options, fmt.Errorf("invalid --empty-ns: namespace %q is not supported, only network is", namespace)
		}
	}
	var err error
	if server := c.String("page-server"); server != "" {
		if options.PageServer, err = parsePageServer(server); err != nil {
			return options, err
		}
	}
	if options.ImagesDirectory == "" {
		options.ImagesDirectory, err = filepath.Abs("checkpoint")
	}
	return options, err
}

func parsePageServer(server string) (libcontainer.CriuPageServerInfo, error) {
	address, portText, _ := net.SplitHostPort(server)
	port, err := strconv.ParseUint(portText, 10, 16)
	if err != nil || address == "" || port == 0 {
		return libcontainer.CriuPageServerInfo{}, fmt.Errorf("invalid --page-server %q: use ADDRESS:PORT", server)
	}
	return libcontainer.CriuPageServerInfo{Address: address, Port: int32(port)}, nil
}
