package cli

import "github.com/urfave/cli/v2"

func sessionCommands() []*cli.Command { return nil }
