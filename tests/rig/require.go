package rig

import (
	"os"
	"os/exec"
	"testing"
)

// Require makes sure that the test is in a world, with these programs on its PATH.
func Require(t testing.TB, programs ...string) {
	t.Helper()
	if os.Geteuid() != 0 {
		Missing(t, "root (run `sudo make test`)")
	}
	if WorldDir() == "" {
		t.Fatal("this package's TestMain must call rig.Main")
	}
	for _, program := range programs {
		if _, err := exec.LookPath(program); err != nil {
			Missing(t, "the program "+program)
		}
	}
}

// Missing skips a test for want of something. In CI, which must have it all, it fails the test.
func Missing(t testing.TB, what string) {
	t.Helper()
	if os.Getenv("CI") == "true" {
		t.Fatalf("CI lacks what this test needs: %s", what)
	}
	t.Skipf("this test needs %s", what)
}

// Must ends the test if there is an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
