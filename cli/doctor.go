package cli

import (
	"github.com/urfave/cli/v2"

	"github.com/agentrun/agentrun/internal/doctor"
	"github.com/agentrun/agentrun/internal/reexec"
)

func hostCommands() []*cli.Command { return nil }

func doctorRoles() reexec.Roles { return reexec.Roles{doctor.Role: doctor.RunTrial} }
