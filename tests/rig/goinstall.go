package rig

import (
	"fmt"
	"os"
	"os/exec"
)

// goInstall fills a folder of the cache with programs from other Go modules.
func goInstall(name, cgo string, args ...string) error {
	if inGuest() {
		return nil // It has no Go, and the tests that need a program say so.
	}
	return FillCache(name, func(dir string) error {
		fmt.Fprintf(os.Stderr, "rig: building %s, once; it takes a minute or two\n", name)
		install := exec.Command("go", append([]string{"install", "-trimpath", "-ldflags=-s -w"}, args...)...)
		install.Env = append(os.Environ(), "GOBIN="+dir, cgo)
		_, err := output(install)
		return err
	})
}
