package cli

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/urfave/cli/v2"
	"golang.org/x/sys/unix"

	"github.com/agentrun/agentrun/libsandbox"
)

func killCommand() *cli.Command {
	return &cli.Command{
		Name:      "kill",
		Usage:     "send a signal (default: TERM) to a container's first process",
		ArgsUsage: "ID [SIGNAL]",
		Flags:     []cli.Flag{&cli.BoolFlag{Name: "all", Aliases: []string{"a"}, Hidden: true}},
		Action: func(c *cli.Context) error {
			if err := wantArgs(c, 1, 2); err != nil {
				return err
			}
			sandbox, err := loadSandbox(c)
			if err != nil {
				return err
			}
			signal, err := parseSignal(cmp.Or(c.Args().Get(1), "TERM"))
			if err != nil {
				return err
			}
			// Engines clean up with --all, after the container has stopped.
			if err := sandbox.Signal(signal); !c.Bool("all") || !errors.Is(err, libsandbox.ErrNotRunning) {
				return err
			}
			return nil
		},
	}
}

func parseSignal(text string) (unix.Signal, error) {
	if number, err := strconv.Atoi(text); err == nil {
		return unix.Signal(number), nil
	}
	signal := unix.SignalNum("SIG" + strings.TrimPrefix(strings.ToUpper(text), "SIG"))
	if signal == 0 {
		return 0, fmt.Errorf("unknown signal %q", text)
	}
	return signal, nil
}
