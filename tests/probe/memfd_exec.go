package main

import (
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

func init() {
	register("memfd-exec", "PROGRAM LOADER|- [ARG]...", 2, execFromMemory)
}

// execFromMemory runs a copy of a program that lies in no file system, either
// directly or by way of the dynamic loader.
func execFromMemory(args []string) error {
	program, err := os.ReadFile(args[0])
	if err != nil {
		return err
	}
	fd, err := unix.MemfdCreate("copy", 0)
	if err != nil {
		return err
	}
	if _, err := unix.Write(fd, program); err != nil {
		return err
	}
	argv := append([]string{fmt.Sprintf("/proc/self/fd/%d", fd)}, args[2:]...)
	if loader := args[1]; loader != "-" {
		argv = append([]string{loader}, argv...)
	}
	return unix.Exec(argv[0], argv, os.Environ())
}
