package cli

import (
	"fmt"
	"strings"
	"time"

	"github.com/docker/go-units"
	"github.com/urfave/cli/v2"

	"github.com/agentrun/agentrun/libsandbox"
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

func sessionListCommand() *cli.Command {
	return &cli.Command{
		Name:    "list",
		Aliases: []string{"ls"},
		Usage:   "list the sessions, with their age, size and state",
		Flags:   []cli.Flag{formatFlag()},
		Action: func(c *cli.Context) error {
			asJSON, err := wantsJSON(c)
			if err != nil {
				return err
			}
			_, infos, err := listSessions(c)
			if err != nil {
				return err
			}
			if asJSON {
				return printJSON(infos, "")
			}
			return printSessions(infos)
		},
	}
}

func listSessions(c *cli.Context) (*session.Store, []session.Info, error) {
	if err := wantArgs(c, 0, 0); err != nil {
		return nil, nil, err
	}
	noteRootless(c)
	store := session.NewStore(runtimeOf(c).DataDir)
	progress := showProgress(store)
	infos, err := store.List()
	progress.clear()
	return store, infos, err
}

func printSessions(infos []session.Info) error {
	rows := [][]string{{"NAME", "STATE", "AGE", "SIZE", "SNAPSHOTS", "DIRECTORIES"}}
	for _, info := range infos {
		var bases []string
		for _, directory := range info.Directories {
			bases = append(bases, directory.Base)
		}
		age, last := "", strings.Join(bases, ", ")
		if !info.Created.IsZero() {
			age = units.HumanDuration(time.Since(info.Created))
		}
		if info.Problem != "" {
			last = info.Problem
		}
		rows = append(rows, []string{info.Name, string(info.State), age, units.BytesSize(float64(info.Size)), describeTags(info.Snapshots), last})
	}
	return printTable(rows)
}

func describeTags(tags []string) string {
	const shown = 3
	if len(tags) <= shown {
		return strings.Join(tags, ", ")
	}
	return fmt.Sprintf("%d earlier, %s", len(tags)-shown, strings.Join(tags[len(tags)-shown:], ", "))
}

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
