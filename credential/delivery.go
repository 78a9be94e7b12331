package credential

import (
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"
	"github.com/opencontainers/selinux/go-selinux/label"

	"github.com/agentrun/agentrun/mounts"
	"github.com/agentrun/agentrun/policy"
)

// delivery puts variables and files in a spec.
type delivery struct {
	vault       vault
	policy      *policy.Policy
	spec        *specs.Spec
	image       image
	environment []string
	mounts      []specs.Mount
}

// Deliver adds to a spec the container's placeholders, its exposed values, and
// its trust in the gate. Values go in the process's environment, so the spec
// must not be saved afterwards. bundle is where its relative paths start.
func (g *Grant) Deliver(spec *specs.Spec, bundle string) error {
	d := &delivery{vault: g.own, policy: g.request.Policy, spec: spec, image: image{spec: spec, bundle: bundle}}
	if !g.request.GateOnly {
		if err := d.addAll(g); err != nil {
			return err
		}
	}
	spec.Mounts = slices.Concat(spec.Mounts, d.mounts)
	spec.Process.Env = override(spec.Process.Env, d.environment)
	// As bytes, since JSON would mangle a value that is not UTF-8.
	return save(g.own.path(environmentFile), []byte(strings.Join(d.environment, "\x00")))
}

// DeliverToExec gives a process the variables that [Grant.Deliver] gave init.
func (s Store) DeliverToExec(holder string, process *specs.Process) error {
	own, err := s.vaultOf(ownVault, holder)
	if err != nil {
		return err
	}
	joined, err := load[[]byte](own.path(environmentFile))
	if len(joined) > 0 {
		process.Env = override(process.Env, strings.Split(string(joined), "\x00"))
	}
	return err
}

func (d *delivery) addAll(g *Grant) error {
	if g.authority != nil {
		if err := d.trust(g.authority); err != nil {
			return fmt.Errorf("make the container trust the gate: %w", err)
		}
	}
	for _, credential := range d.policy.Credentials {
		value, mode := placeholder(credential.Name), fs.FileMode(0o444)
		if credential.Expose {
			value, mode = g.Exposed[credential.Name], 0o400
		}
		if credential.Env != "" {
			d.environment = append(d.environment, credential.Env+"="+value)
		}
		if credential.File == "" {
			continue
		}
		if err := d.checkMountPoint(credential); err != nil {
			return err
		}
		if err := d.addFile(credential.File, []byte(value), mode); err != nil {
			return fmt.Errorf("credential %q: %w", credential.Name, err)
		}
	}
	return nil
}

// checkMountPoint keeps a file's mount point from being made in a user's folder.
func (d *delivery) checkMountPoint(credential policy.Credential) error {
	mount, _ := d.image.mountOf(credential.File)
	if mount == nil || !mounts.IsBind(*mount) {
		return nil
	}
	existing, err := d.image.open(credential.File)
	if err != nil {
		return d.policy.Refuse(fmt.Sprintf("to create %s for credential %q in the bind mount %s", credential.File, credential.Name, mount.Destination),
			"set credentials.file to a path outside it, such as /run/secrets/"+credential.Name)
	}
	return existing.Close()
}

// addFile mounts a read-only file that the container's user owns.
func (d *delivery) addFile(destination string, content []byte, mode fs.FileMode) error {
	if err := os.MkdirAll(d.vault.path(filesFolder), 0o700); err != nil {
		return err
	}
	source := d.vault.path(filesFolder, strconv.Itoa(len(d.mounts)))
	if err := os.WriteFile(source, content, 0o600); err != nil {
		return err
	}
	linux, user := d.spec.Linux, d.spec.Process.User
	if linux == nil {
		linux = &specs.Linux{}
	}
	if err := label.SetFileLabel(source, linux.MountLabel); err != nil {
		return err
	}
	if err := os.Chmod(source, mode); err != nil {
		return err
	}
	if owner := hostID(user.UID, linux.UIDMappings); mode&0o004 == 0 && owner != os.Geteuid() {
		if os.Chown(source, owner, -1) != nil {
			return fmt.Errorf("its file can't be given to user %d of the container; without root, use env instead", user.UID)
		}
	}
	d.mounts = append(d.mounts, specs.Mount{
		Destination: destination, Type: "bind", Source: source,
		Options: []string{"bind", "ro", "nosuid", "nodev", "noexec"},
	})
	return nil
}

func (d *delivery) rootIsReadOnly() bool {
	return d.spec.Root.Readonly || d.policy.Filesystem.ReadWrite != nil
}

func hostID(id uint32, mappings []specs.LinuxIDMapping) int {
	for _, mapping := range mappings {
		if id >= mapping.ContainerID && id-mapping.ContainerID < mapping.Size {
			return int(mapping.HostID + id - mapping.ContainerID)
		}
	}
	return int(id)
}

// override returns an environment with entries added, in place of any that
// have the same names.
func override(environment, entries []string) []string {
	kept := slices.DeleteFunc(slices.Clone(environment), func(old string) bool {
		name, _, _ := strings.Cut(old, "=")
		return slices.ContainsFunc(entries, func(entry string) bool { return strings.HasPrefix(entry, name+"=") })
	})
	return append(kept, entries...)
}
