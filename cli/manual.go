package cli

import (
	"fmt"
	"io"
	"strings"

	"github.com/urfave/cli/v2"
)

// manualCommand prints the man page from the commands themselves, so that the
// two can't disagree. urfave/cli could too, at the cost of a Markdown renderer
// that every container's start would have to initialise.
func manualCommand() *cli.Command {
	return &cli.Command{
		Name:   "__manual",
		Hidden: true,
		Action: func(c *cli.Context) error {
			writeManual(c.App.Writer, c.App)
			return nil
		},
	}
}

const manualEnd = `.SH EXIT STATUS
run and exec exit with their process's status, or with 128 plus the number of the signal that ended it.
An error exits with 1, and a failed exec with 255.
session apply exits with 2 on a conflict, and with 3 when it held files back.
.SH FILES
.TP
/etc/agentrun/policies
Policies and presets. Without root: $XDG_CONFIG_HOME/agentrun/policies.
.TP
/var/lib/agentrun
Sessions, audit logs and caches. Without root: $XDG_DATA_HOME/agentrun.
.TP
/run/agentrun, /run/agentrun\-shared
Containers' state. Without root, these are in $XDG_RUNTIME_DIR.
.TP
/usr/share/doc/agentrun
The manual, and example policies.
.SH SEE ALSO
.BR runc (8)
`

func writeManual(out io.Writer, app *cli.App) {
	fmt.Fprintf(out, ".TH AGENTRUN 1 \"\" \"agentrun %s\"\n.SH NAME\nagentrun \\- %s\n", app.Version, roff(app.Usage))
	fmt.Fprintf(out, ".SH SYNOPSIS\n.B agentrun\n[GLOBAL OPTION...] COMMAND [OPTION...] [ARGUMENT...]\n")
	fmt.Fprintf(out, ".SH DESCRIPTION\n%s\n.SH GLOBAL OPTIONS\n", roff(app.Description))
	writeFlags(out, app.VisibleFlags())
	fmt.Fprintln(out, ".SH COMMANDS")
	writeCommands(out, "agentrun", app.VisibleCommands())
	fmt.Fprint(out, manualEnd)
}

func writeCommands(out io.Writer, parent string, commands []*cli.Command) {
	for _, command := range commands {
		name := parent + " " + command.Name
		if subcommands := command.VisibleCommands(); len(subcommands) > 0 {
			writeCommands(out, name, subcommands)
		} else if command.Name != "help" {
			fmt.Fprintf(out, ".SS %s\n%s\n", roff(strings.TrimSpace(name+" "+command.ArgsUsage)), roff(command.Usage))
			if command.Description != "" {
				fmt.Fprintf(out, ".PP\n%s\n", roff(command.Description))
			}
			writeFlags(out, command.VisibleFlags())
		}
	}
}

func writeFlags(out io.Writer, flags []cli.Flag) {
	for _, flag := range flags {
		names, usage, _ := strings.Cut(flag.String(), "\t")
		names, _, _ = strings.Cut(names, " [ ") // A repeatable flag is spelled twice.
		// The default folders depend on who asks, and the page must not.
		usage, _, _ = strings.Cut(usage, ` (default: "/`)
		fmt.Fprintf(out, ".TP\n.B %s\n%s\n", roff(names), roff(usage))
	}
}

// roff keeps text from being read as markup.
func roff(text string) string {
	return `\&` + strings.NewReplacer(`\`, `\e`, "-", `\-`, `"`, `\(dq`, "\n", "\n\\&").Replace(text)
}
