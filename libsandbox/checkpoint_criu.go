package libsandbox

import (
	"cmp"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/moby/sys/mountinfo"
	"github.com/opencontainers/runc/libcontainer"
	"golang.org/x/sys/unix"

	"github.com/agentrun/agentrun/mounts"
)

// criuConfigAnnotation names a file of options, which override libcontainer's.
const criuConfigAnnotation = "org.criu.config"

func requireCRIU() error {
	if _, err := exec.LookPath("criu"); err != nil {
		return errors.New("checkpoints need CRIU, and there is no criu on the PATH: install the criu package")
	}
	return nil
}

// checkCRIU refuses what neither a checkpoint nor a restore may do.
func (r *record) checkCRIU(annotations map[string]string, ownsNetwork bool, options *libcontainer.CriuOpts) error {
	p := r.Policy
	if !p.Hardened() {
		return nil
	}
	if Rootless() {
		return p.Refuse("checkpoints without root", "CRIU needs the host's root to save a seccomp filter")
	}
	// Such a file can have CRIU run any script as root, and an image can set annotations.
	if _, named := annotations[criuConfigAnnotation]; named {
		return p.Refuse("the annotation "+criuConfigAnnotation, "put CRIU's options in "+criuSystemConfig)
	}
	if options.TcpEstablished && !ownsNetwork {
		// CRIU would leave rules in the host's firewall.
		return p.RefuseOutright("--tcp-established in the host's network namespace")
	}
	// A restored firewall would redirect to a gate that is gone.
	options.EmptyNs |= unix.CLONE_NEWNET

	// CRIU obeys its images as root, so whoever can edit them has the host.
	for _, folder := range []string{options.ImagesDirectory, options.WorkDirectory, filepath.Join(options.ImagesDirectory, options.ParentImage)} {
		if folder == "" {
			continue
		}
		if err := r.refuseWithinReach(folder); err != nil {
			return err
		}
	}
	return nil
}

func (r *record) refuseWithinReach(folder string) error {
	folder, err := filepath.Abs(folder)
	if err != nil {
		return err
	}
	rules := mounts.Rules{Policy: r.Policy, Rootfs: r.Rootfs, Binds: r.Binds}
	if editable, err := rules.Editable(folder); err != nil || !editable {
		return err
	}
	return r.Policy.Refuse("a checkpoint's files in "+folder, "the sandbox can write there; choose a folder outside its rootfs and its writable mounts")
}

// runCRIU runs an operation of CRIU's, and undoes its side effect on the host:
// it mounts cgroup2 afresh with no options, which clears them for every mount,
// and nsdelegate is what keeps a container from raising its own limits.
func runCRIU(options *libcontainer.CriuOpts, log string, operation func() error) error {
	before, err := cgroup2Mount()
	if err != nil {
		return err
	}
	if err = operation(); err != nil && strings.HasPrefix(err.Error(), "criu failed") {
		err = fmt.Errorf("%w: see %s", err, filepath.Join(cmp.Or(options.WorkDirectory, options.ImagesDirectory), log))
	}
	if before == nil {
		return err
	}
	if resetErr := resetOptions(before); resetErr != nil {
		err = errors.Join(err, fmt.Errorf("give %s its options %s again: %w", before.Mountpoint, before.VFSOptions, resetErr))
	}
	return err
}

// cgroup2Mount returns nil on a host that has none.
func cgroup2Mount() (*mountinfo.Info, error) {
	found, err := mountinfo.GetMounts(func(m *mountinfo.Info) (skip, stop bool) {
		return m.FSType != "cgroup2", m.FSType == "cgroup2"
	})
	if len(found) == 0 {
		return nil, err
	}
	return found[0], nil
}

func resetOptions(before *mountinfo.Info) error {
	now, err := cgroup2Mount()
	if now == nil || len(now.VFSOptions) >= len(before.VFSOptions) {
		return err
	}
	filesystem, err := unix.Fspick(unix.AT_FDCWD, before.Mountpoint, unix.FSPICK_CLOEXEC)
	if err != nil {
		return err
	}
	defer unix.Close(filesystem)
	for option := range strings.SplitSeq(before.VFSOptions, ",") {
		if option == "seclabel" {
			continue // The kernel reports it, but it isn't a setting.
		}
		if err := unix.FsconfigSetFlag(filesystem, option); err != nil {
			return err
		}
	}
	return unix.FsconfigReconfigure(filesystem)
}
