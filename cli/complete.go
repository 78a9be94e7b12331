package cli

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"
)

// completeCommand serves the shells' completion scripts. urfave/cli's own
// scheme appends a flag to the half-typed command and runs it, which for a
// command that takes "--" really does run it.
func completeCommand() *cli.Command {
	return &cli.Command{
		Name:            "__complete",
		Hidden:          true,
		SkipFlagParsing: true,
		Action: func(c *cli.Context) error {
			for _, word := range completions(c.App, c.Args().Slice(), runtimeOf(c).Root) {
				fmt.Fprintln(c.App.Writer, word)
			}
			return nil
		},
	}
}

// completions returns what the last of the words could become. Nothing means
// that the shell should offer files.
func completions(app *cli.App, words []string, root string) []string {
	if len(words) == 0 {
		return nil
	}
	typed, partial := words[:len(words)-1], words[len(words)-1]
	command := &cli.Command{Flags: app.Flags, Subcommands: app.Commands}
	arguments := 0
	for at := 0; at < len(typed); at++ {
		switch width := flagWidth(command.Flags, typed[at]); {
		case at+width > len(typed):
			return nil // The word is a flag's value.
		case width > 0:
			if typed[at] == "--root" {
				root = typed[at+1]
			}
			at += width - 1
		case command.Command(typed[at]) != nil:
			command = command.Command(typed[at])
		default:
			arguments++
		}
	}

	var candidates []string
	switch {
	case strings.HasPrefix(partial, "-"):
		for _, flag := range command.VisibleFlags() {
			candidates = append(candidates, "--"+flag.Names()[0])
		}
	case len(command.Subcommands) > 0:
		for _, subcommand := range command.VisibleCommands() {
			candidates = append(candidates, subcommand.Name)
		}
	case arguments == 0 && strings.HasPrefix(command.ArgsUsage, "ID"):
		containers, _ := os.ReadDir(root)
		for _, container := range containers {
			candidates = append(candidates, container.Name())
		}
	}
	return slices.DeleteFunc(candidates, func(word string) bool { return !strings.HasPrefix(word, partial) })
}
