package cli

import (
	"cmp"

	"github.com/urfave/cli/v2"

	"github.com/agentrun/agentrun/policy"
)

func policyListCommand() *cli.Command {
	return &cli.Command{
		Name:   "list",
		Usage:  "list the installed and built-in policies",
		Flags:  []cli.Flag{formatFlag()},
		Action: listPolicies,
	}
}

func listPolicies(c *cli.Context) error {
	asJSON, err := wantsJSON(c)
	if err != nil {
		return err
	}
	if err := wantArgs(c, 0, 0); err != nil {
		return err
	}
	noteRootless(c)
	summaries, err := policyLibrary(c).List()
	if err != nil {
		return err
	}
	if asJSON {
		return printJSON(summaries, "  ")
	}
	rows := [][]string{{"NAME", "CHOSEN BY", "SOURCE"}}
	for _, s := range summaries {
		rows = append(rows, []string{s.Name, chosenBy(s), cmp.Or(s.Source, "built-in")})
	}
	return printTable(rows)
}

func chosenBy(s policy.Summary) string {
	switch {
	case s.Error != "":
		return "nothing: it is invalid"
	case s.Selectable:
		return "pinning or annotation"
	}
	return "pinning"
}
