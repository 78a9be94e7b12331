package rig

import (
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
)

// BusyboxRootfs returns the folder from which busybox bundles and images are
// copied. Tests share it, so they must not change it.
func BusyboxRootfs(t testing.TB) string {
	t.Helper()
	Require(t, "busybox")
	rootfs, err := busyboxRootfs()
	Must(t, err)
	return rootfs
}

var busyboxRootfs = sync.OnceValues(func() (string, error) {
	rootfs := filepath.Join(WorldDir(), "busybox")
	busybox, err := exec.LookPath("busybox")
	if err != nil {
		return "", err
	}
	applets, err := output(exec.Command(busybox, "--list"))
	if err != nil {
		return "", err
	}
	for _, dir := range []string{"bin", "dev", "etc", "proc", "root", "run", "sys", "tmp"} {
		err = errors.Join(err, os.MkdirAll(filepath.Join(rootfs, dir), 0o755))
	}
	for applet := range strings.FieldsSeq(applets) {
		if applet != "busybox" {
			err = errors.Join(err, os.Symlink("busybox", filepath.Join(rootfs, "bin", applet)))
		}
	}
	return rootfs, errors.Join(err,
		copyTree(busybox, filepath.Join(rootfs, "bin/busybox")),
		copyLibraries(busybox, rootfs),
		copyTree(Probe(), filepath.Join(rootfs, "bin/probe")),
		os.Chmod(filepath.Join(rootfs, "tmp"), 0o777|fs.ModeSticky),
		os.WriteFile(filepath.Join(rootfs, "etc/passwd"), []byte("root:x:0:0::/root:/bin/sh\nnobody:x:65534:65534::/:/bin/false\n"), 0o644),
		os.WriteFile(filepath.Join(rootfs, "etc/group"), []byte("root:x:0:\nnogroup:x:65534:\n"), 0o644),
	)
})

// copyLibraries is for a machine that came with the dynamic busybox, which
// busybox-static would displace.
func copyLibraries(program, rootfs string) error {
	listing, _ := output(exec.Command("ldd", program)) // It fails for a static program.
	var err error
	for word := range strings.FieldsSeq(listing) {
		if target := filepath.Join(rootfs, word); filepath.IsAbs(word) {
			err = errors.Join(err, os.MkdirAll(filepath.Dir(target), 0o755), copyTree(word, target))
		}
	}
	return err
}
