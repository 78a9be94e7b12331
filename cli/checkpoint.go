package cli

import "github.com/urfave/cli/v2"

func checkpointCommands() []*cli.Command { return nil }
