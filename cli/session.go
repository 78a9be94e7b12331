package cli

import (
	"github.com/urfave/cli/v2"

	"github.com/agentrun/agentrun/session"
)

func sessionCommands() []*cli.Command {
	return []*cli.Command{{
		Name:  "session",
		Usage: "review, keep or undo what sandboxes wrote to their overlays",
		Description: "SESSION is a session's name, the ID of a container that runs it, or an unambiguous start of either.\n" +
			"A PATH is the container's, or is relative to the top of the session's directory.",
		Subcommands: []*cli.Command{
			sessionListCommand(), sessionDiffCommand(), sessionApplyCommand(), sessionExportCommand(),
			sessionSnapshotCommand(), sessionRollbackCommand(), sessionForkCommand(),
			sessionRemoveCommand(), sessionPruneCommand(),
		},
	}}
}

// sessionTarget is the session that a command acts on.
type sessionTarget struct {
	*session.Store
	name     string
	progress *progressLine
}

func findSession(c *cli.Context, prefix string) (sessionTarget, error) {
	store, name, err := runtimeOf(c).FindSession(prefix)
	if err != nil {
		return sessionTarget{}, err
	}
	return sessionTarget{store, name, showProgress(store)}, nil
}

// onSession makes the action of a command whose first argument is a session.
func onSession(least, most int, action func(*cli.Context, sessionTarget) error) cli.ActionFunc {
	return func(c *cli.Context) error {
		if err := wantArgs(c, least, most); err != nil {
			return err
		}
		noteRootless(c)
		target, err := findSession(c, c.Args().First())
		if err != nil {
			return err
		}
		defer target.progress.clear()
		return action(c, target)
	}
}
