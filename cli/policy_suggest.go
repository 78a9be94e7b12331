package cli

import (
	"fmt"
	"os"

	"github.com/urfave/cli/v2"

	"github.com/agentrun/agentrun/internal/printable"
)

func policySuggestCommand() *cli.Command {
	return &cli.Command{
		Name:      "suggest",
		Usage:     "print a policy that allows what a container reached under network.mode: learn",
		ArgsUsage: "ID",
		Flags:     []cli.Flag{&cli.StringFlag{Name: "format", Aliases: []string{"f"}, Value: "yaml", Usage: "print yaml or json"}},
		Action:    suggestPolicy,
	}
}

func suggestPolicy(c *cli.Context) error {
	if err := wantArgs(c, 1, 1); err != nil {
		return err
	}
	format := c.String("format")
	if format != "yaml" && format != "json" {
		return fmt.Errorf("invalid format option %q: use yaml or json", format)
	}
	noteRootless(c)
	trail, err := runtimeOf(c).Trail(c.Args().First())
	if err != nil {
		return err
	}
	suggested, denied, err := trail.Suggest()
	if err != nil {
		return err
	}
	if format == "json" {
		return printJSON(suggested, "  ")
	}
	text := "# The job chose these destinations: read them before you rely on this.\n" + string(suggested.YAML())
	if len(denied) > 0 {
		text += "\n# These were denied, and nothing was added for them:\n"
	}
	for _, record := range denied {
		subject := words(" ", record.Method, record.Destination()+record.Path)
		text += "#   " + printable.Line(words("  ", subject, "("+words(": ", record.Rule, record.Reason)+")")) + "\n"
	}
	_, err = os.Stdout.WriteString(text)
	return err
}
