// Command agentrun is an OCI runtime for running AI agents' code.
package main

import (
	"os"

	"github.com/agentrun/agentrun/cli"
	"github.com/agentrun/agentrun/libsandbox"
)

func main() {
	libsandbox.Init()
	os.Exit(cli.Run(os.Args))
}
