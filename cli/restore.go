package cli

import (
	"github.com/urfave/cli/v2"

	"github.com/agentrun/agentrun/libsandbox"
)

func restoreCommand() *cli.Command {
	return &cli.Command{
		Name:      "restore",
		Usage:     "make a container from a checkpoint, under the policy that it had",
		ArgsUsage: "ID",
		Flags: append(criuFlags(),
			bundleFlag(),
			detachFlag(),
			noSubreaperFlag(),
			&cli.StringFlag{Name: "console-socket", Usage: "send the terminal's master end to the unix socket at `PATH`"},
			&cli.StringFlag{Name: "pid-file", Usage: "write the process's pid to `FILE`"},
			&cli.BoolFlag{Name: "no-pivot", Usage: "don't use pivot_root (hardened policies refuse this)"},
			&cli.StringFlag{Name: "lsm-profile", Usage: "restore under this profile or label, as `TYPE:NAME`"},
			&cli.StringFlag{Name: "lsm-mount-context", Usage: "give the mounts this SELinux `CONTEXT`"},
			&cli.StringFlag{Name: "session", Usage: "fork the checkpoint's session as `NAME`, instead of returning to it"},
		),
		Action: func(c *cli.Context) error {
			options, err := criuOptions(c)
			if err != nil {
				return err
			}
			restore := func(plan *libsandbox.Plan, attachment libsandbox.Attachment) (*libsandbox.Sandbox, *libsandbox.Process, error) {
				return runtimeOf(c).Restore(plan, attachment, options)
			}
			return launch(c, launchMode{create: restore, running: true, detach: c.Bool("detach")})
		},
	}
}
