package cli

import (
	"fmt"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/agentrun/agentrun/libsandbox"
)

func sessionSnapshotCommand() *cli.Command {
	return &cli.Command{
		Name:      "snapshot",
		Usage:     "name the session's files as they are now; a running sandbox is frozen meanwhile",
		ArgsUsage: "SESSION TAG",
		Action: onSession(2, 2, func(c *cli.Context, s sessionTarget) error {
			return s.Snapshot(s.name, c.Args().Get(1), libsandbox.Freeze)
		}),
	}
}

func sessionRollbackCommand() *cli.Command {
	return &cli.Command{
		Name:      "rollback",
		Usage:     "return a stopped session to a snapshot, dropping what no snapshot holds",
		ArgsUsage: "SESSION TAG",
		Action: onSession(2, 2, func(c *cli.Context, s sessionTarget) error {
			return s.Rollback(s.name, c.Args().Get(1))
		}),
	}
}

func sessionForkCommand() *cli.Command {
	return &cli.Command{
		Name:      "fork",
		Usage:     "make a new session from a snapshot, or from the session as it is now",
		ArgsUsage: "SESSION[@TAG] NEW",
		Action: func(c *cli.Context) error {
			if err := wantArgs(c, 2, 2); err != nil {
				return err
			}
			prefix, tag, tagged := strings.Cut(c.Args().First(), "@")
			if tagged && tag == "" {
				return fmt.Errorf("%q lacks a tag after its @", c.Args().First())
			}
			noteRootless(c)
			s, err := findSession(c, prefix)
			if err != nil {
				return err
			}
			defer s.progress.clear()
			return s.Fork(s.name, tag, c.Args().Get(1), libsandbox.Freeze)
		},
	}
}
