package apparmor

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/moby/sys/userns"
)

const (
	loadedProfiles = "/sys/kernel/security/apparmor/profiles"
	// parserTimeout is needed as a workspace's files decide how many rules there are.
	parserTimeout = 2 * time.Minute
)

// Host is a machine on which this process can load profiles.
type Host struct {
	parser  string
	hasABI3 bool
	// runtimeLabel is the profile that this process runs under, if any. Ubuntu
	// gives Podman one, which the runtime inherits and sends its signals from.
	runtimeLabel string
}

// Gap is why a host can't enforce a profile.
type Gap struct {
	Cause  string
	Remedy string
}

// Detect returns this host, or what it lacks. It runs no program, and on a
// kernel without AppArmor it costs one failed open.
func Detect() (Host, *Gap) {
	if enabled, _ := os.ReadFile("/sys/module/apparmor/parameters/enabled"); !bytes.HasPrefix(enabled, []byte("Y")) {
		return Host{}, &Gap{"the kernel has AppArmor turned off, or lacks it", "boot a kernel with apparmor in its lsm= list"}
	}
	if os.Geteuid() != 0 || userns.RunningInUserNS() {
		return Host{}, &Gap{"only the host's root can load an AppArmor profile", "run the engine as root"}
	}
	if _, err := os.Stat(loadedProfiles); err != nil {
		return Host{}, &Gap{"securityfs is not mounted", "mount it on /sys/kernel/security"}
	}
	// Engines often start a runtime with a PATH that lacks sbin, or with none.
	for _, name := range []string{"/usr/sbin/apparmor_parser", "/sbin/apparmor_parser", "apparmor_parser"} {
		if parser, err := exec.LookPath(name); err == nil {
			_, err := os.Stat("/etc/apparmor.d/abi/3.0")
			return Host{parser: parser, hasABI3: err == nil, runtimeLabel: ownLabel()}, nil
		}
	}
	return Host{}, &Gap{"apparmor_parser is not installed", "install the apparmor package"}
}

func ownLabel() string {
	// On failure the profile takes signals from unconfined processes only.
	current, _ := os.ReadFile("/proc/self/attr/apparmor/current")
	label, _, hasMode := strings.Cut(string(current), " (")
	if !hasMode {
		return ""
	}
	return label
}

// Load has the kernel enforce a profile, unless it does already. Concurrent
// calls are safe: at worst, one replaces the profile with its equal.
func (h Host) Load(profile Profile) error {
	if enforced, err := isEnforced(profile.Name); enforced || err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), parserTimeout)
	defer cancel()
	// On literal paths, simplifying takes most of the time and gains nothing.
	parser := exec.CommandContext(ctx, h.parser, "--replace", "--skip-cache", "--quiet", "--Optimize=no-expr-simplify")
	parser.Stdin = strings.NewReader(profile.Text)
	if output, err := parser.CombinedOutput(); ctx.Err() != nil {
		return fmt.Errorf("compiling AppArmor profile %s took over %v: have the policy name folders instead of many files", profile.Name, parserTimeout)
	} else if err != nil {
		return fmt.Errorf("load AppArmor profile %s: %w: %s", profile.Name, err, bytes.TrimSpace(output))
	}
	if enforced, err := isEnforced(profile.Name); enforced || err != nil {
		return err
	}
	return fmt.Errorf("load AppArmor profile %s: the kernel doesn't enforce it: see whether /etc/apparmor/parser.conf asks for complain mode", profile.Name)
}

func isEnforced(name string) (bool, error) {
	list, err := os.ReadFile(loadedProfiles)
	if err != nil {
		return false, fmt.Errorf("list AppArmor profiles: %w", err)
	}
	return slices.Contains(strings.Split(string(list), "\n"), name+" (enforce)"), nil
}
