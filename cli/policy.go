package cli

import "github.com/urfave/cli/v2"

func policyCommands() []*cli.Command {
	return []*cli.Command{{
		Name:        "policy",
		Usage:       "check, read and install policies",
		Subcommands: append([]*cli.Command{policyExplainCommand()}, networkPolicyCommands()...),
	}}
}
