package cli

import "github.com/urfave/cli/v2"

func policyUpdateCommand() *cli.Command {
	return &cli.Command{
		Name:      "update",
		Usage:     "swap a running container's network rules, and bring back a gate that died",
		ArgsUsage: "ID FILE|NAME",
		Action:    updatePolicy,
	}
}

func updatePolicy(c *cli.Context) error {
	if err := wantArgs(c, 2, 2); err != nil {
		return err
	}
	noteRootless(c)
	sandbox, err := runtimeOf(c).Find(c.Args().First())
	if err != nil {
		return err
	}
	next, err := policyLibrary(c).Load(asPolicyPath(c.Args().Get(1)))
	if err != nil {
		return err
	}
	return sandbox.UpdateNetwork(next)
}
