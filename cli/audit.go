package cli

import "github.com/urfave/cli/v2"

func networkCommands() []*cli.Command { return nil }

func networkPolicyCommands() []*cli.Command { return nil }
