package rig

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

const (
	debianCacheName = "debian-1"
	debianPackages  = "python3,python3-pip,python3-venv,git,curl,gcc,libc6-dev,make,nodejs,npm,ca-certificates"
)

// FetchDebian builds the rootfs with real tools, unless it is cached. Pass it
// to Main. It is this machine's own release, so on Ubuntu it is Ubuntu.
func FetchDebian() error {
	if _, err := exec.LookPath("mmdebstrap"); err != nil || inGuest() {
		return nil // The tests that need it say so.
	}
	return FillCache(debianCacheName, func(rootfs string) error {
		fmt.Fprintln(os.Stderr, "rig: building a rootfs with development tools, once; it takes a minute or two")
		return Bootstrap(rootfs, "--variant=apt", "--include="+debianPackages)
	})
}

// Bootstrap runs mmdebstrap for this machine's release, from its apt sources.
func Bootstrap(target string, options ...string) error {
	release, err := output(exec.Command("sh", "-c", `. /etc/os-release && echo "$VERSION_CODENAME"`))
	if err != nil {
		return err
	}
	sources, err := distributionSources()
	if err != nil {
		return err
	}
	cmd := exec.Command("mmdebstrap", append(slices.Clone(options), release, target, "-")...)
	cmd.Stdin = strings.NewReader(sources)
	_, err = output(cmd)
	return err
}

// distributionSources leaves out third parties' repositories, whose keys the new rootfs lacks.
func distributionSources() (string, error) {
	targets, err := output(exec.Command("apt-get", "indextargets",
		"--format", "$(ORIGIN)|deb $(REPO_URI) $(RELEASE) $(COMPONENT)", "Created-By: Packages"))
	if err != nil {
		return "", err
	}
	var sources []string
	for target := range strings.SplitSeq(targets, "\n") {
		origin, source, _ := strings.Cut(target, "|")
		if (origin == "Debian" || origin == "Ubuntu") && !slices.Contains(sources, source) {
			sources = append(sources, source)
		}
	}
	if len(sources) == 0 {
		return "", errors.New("apt knows no Debian or Ubuntu source: run `apt-get update`")
	}
	return strings.Join(sources, "\n") + "\n", nil
}

func debianRootfs(t testing.TB) string {
	t.Helper()
	rootfs := CachePath(debianCacheName)
	if _, err := os.Stat(filepath.Join(rootfs, "usr")); err != nil {
		Missing(t, "a Debian rootfs (install mmdebstrap, and pass rig.FetchDebian to rig.Main)")
	}
	return rootfs
}
