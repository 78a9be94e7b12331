// Command probe tries one thing from inside a container. It prints what it
// found and exits 0, or prints the error, led by its errno's name, and exits 1.
//
// Each subcommand has a file of its own, and registers itself.
package main

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"

	"golang.org/x/sys/unix"
)

type command struct {
	usage   string
	minArgs int
	run     func(args []string) error
}

var commands = map[string]command{}

// register adds a subcommand that takes at least minArgs arguments.
func register(name, usage string, minArgs int, run func(args []string) error) {
	commands[name] = command{usage, minArgs, run}
}

func main() {
	if len(os.Args) < 2 {
		exitWithUsage()
	}
	chosen, known := commands[os.Args[1]]
	args := os.Args[2:]
	if !known || len(args) < chosen.minArgs {
		exitWithUsage()
	}
	if err := chosen.run(args); err != nil {
		if errno, ok := errors.AsType[unix.Errno](err); ok {
			fmt.Print(unix.ErrnoName(errno), ": ")
		}
		fmt.Println(err)
		os.Exit(1)
	}
}

func exitWithUsage() {
	for _, name := range slices.Sorted(maps.Keys(commands)) {
		fmt.Fprintln(os.Stderr, "usage: probe", name, commands[name].usage)
	}
	os.Exit(2)
}
