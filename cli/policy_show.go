package cli

import (
	"fmt"

	"github.com/urfave/cli/v2"

	"github.com/agentrun/agentrun/internal/printable"
	"github.com/agentrun/agentrun/policy"
)

// shownPolicy is the JSON that policy show prints.
type shownPolicy struct {
	*policy.Policy
	Digest string `json:"digest"`
}

func policyShowCommand() *cli.Command {
	return &cli.Command{
		Name:      "show",
		Usage:     "print a policy with its parents and presets merged in",
		ArgsUsage: "NAME | FILE",
		Flags:     []cli.Flag{&cli.StringFlag{Name: "format", Aliases: []string{"f"}, Value: "yaml", Usage: "print yaml or json"}},
		Action:    showPolicy,
	}
}

func showPolicy(c *cli.Context) error {
	format := c.String("format")
	if format != "yaml" && format != "json" {
		return fmt.Errorf("invalid format option %q: use yaml or json", format)
	}
	if err := wantArgs(c, 1, 1); err != nil {
		return err
	}
	noteRootless(c)
	p, err := policyLibrary(c).Load(c.Args().First())
	if err != nil {
		return err
	}
	if format == "json" {
		return printJSON(shownPolicy{p, p.Digest()}, "  ")
	}
	fmt.Fprintf(c.App.Writer, "# policy %q (%s)\n", p.Name, p.Digest())
	for _, source := range p.Sources {
		fmt.Fprintf(c.App.Writer, "# from %s\n", printable.Line(source))
	}
	_, err = fmt.Fprintf(c.App.Writer, "%s", p.YAML())
	return err
}

func policySchemaCommand() *cli.Command {
	return &cli.Command{
		Name:  "schema",
		Usage: "print a JSON Schema of the policy file, for editors",
		Action: func(c *cli.Context) error {
			if err := wantArgs(c, 0, 0); err != nil {
				return err
			}
			schema, err := policy.Schema()
			if err == nil {
				_, err = fmt.Fprintf(c.App.Writer, "%s\n", schema)
			}
			return err
		},
	}
}
