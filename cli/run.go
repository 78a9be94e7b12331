package cli

import (
	"errors"
	"os"

	"github.com/sirupsen/logrus"
	"github.com/urfave/cli/v2"

	"github.com/agentrun/agentrun/libsandbox"
)

func runCommand() *cli.Command {
	return &cli.Command{
		Name:      "run",
		Usage:     "create a container and run its program",
		ArgsUsage: "ID",
		Flags: append(createFlags(),
			detachFlag(),
			&cli.BoolFlag{Name: "keep", Usage: "don't delete the container when it exits"},
			noSubreaperFlag(),
		),
		Action: func(c *cli.Context) error {
			return launch(c, launchMode{create: runtimeOf(c).Create, start: true, running: true, detach: c.Bool("detach")})
		},
	}
}

func detachFlag() cli.Flag {
	return &cli.BoolFlag{Name: "detach", Aliases: []string{"d"}, Usage: "don't wait for the process"}
}

func noSubreaperFlag() cli.Flag {
	return &cli.BoolFlag{Name: "no-subreaper", Usage: "don't reap orphaned processes"}
}

// supervise sees a new container through the rest of its command, and returns
// its exit status if the command waits for that.
func supervise(sandbox *libsandbox.Sandbox, process *libsandbox.Process, link *link, mode launchMode) (int, error) {
	if err := link.connect(process); err != nil || !mode.running {
		return 0, err
	}
	relay, err := listenForReady(sandbox)
	if err != nil {
		return 0, err
	}
	if mode.start {
		if err := sandbox.Start(); err != nil {
			return 0, err
		}
	}
	if mode.detach {
		return 0, relay.forward(process.Pid(), process.Pid())
	}
	go func() {
		// This process stays, so it is the one that systemd should watch.
		if err := relay.forward(process.Pid(), os.Getpid()); err != nil {
			logrus.Warn(err)
		}
	}()
	return link.wait(process)
}

func discard(sandbox *libsandbox.Sandbox) {
	if err := sandbox.Delete(true); err != nil && !errors.Is(err, libsandbox.ErrNotExist) {
		logrus.Warn(err)
	}
}
