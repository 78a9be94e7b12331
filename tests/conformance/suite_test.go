package conformance

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/moby/sys/capability"

	"github.com/agentrun/agentrun/tests/rig"
)

const (
	suiteModule = "github.com/opencontainers/runtime-tools"
	suiteCache  = "runtime-tools-v0.9.0"
	// The suite's programs want these two in their working folder.
	insideProgram = "runtimetest"
	rootfsArchive = "rootfs-" + runtime.GOARCH + ".tar.gz"
)

func TestMain(m *testing.M) { rig.Main(m, fetchSuite, rig.FetchRunc) }

func fetchSuite() error {
	const script = `set -e
go build -trimpath -ldflags='-s -w' -o "$1/" "$2/validation/..." "$2/cmd/$3"
cp "$(go list -m -f '{{.Dir}}' "$2")/$4" "$1/"`
	return rig.FillCache(suiteCache, func(dir string) error {
		build := exec.Command("sh", "-c", script, "build", dir, suiteModule, insideProgram, rootfsArchive)
		build.Dir, build.Env = "suite", append(os.Environ(), "CGO_ENABLED=0")
		if said, err := build.CombinedOutput(); err != nil {
			return fmt.Errorf("%w\n%s", err, said)
		}
		return nil
	})
}

func suitePrograms(t *testing.T) []string {
	t.Helper()
	rig.Require(t, "unshare", "tar", "jq")
	entries, err := os.ReadDir(rig.CachePath(suiteCache))
	rig.Must(t, err)
	var programs []string
	for _, entry := range entries {
		if name := entry.Name(); name != insideProgram && name != rootfsArchive {
			programs = append(programs, name)
		}
	}
	return programs
}

// confine makes the cgroup $1 look like the root of each hierarchy, and gives
// the command after it a /run of its own. The suite uses fixed names at the top
// of both, and leaves cgroups behind.
const confine = `set -e
cgroup=$1; shift
mount -t tmpfs tmpfs /run
mkdir /run/moving
for hierarchy in $(findmnt --list --noheadings --types cgroup,cgroup2 --output TARGET); do
	echo $$ > "$hierarchy$cgroup/cgroup.procs"
	mount --bind "$hierarchy$cgroup" /run/moving
	umount "$hierarchy"
	mount --move /run/moving "$hierarchy"
done
exec unshare --cgroup "$@"`

// runOnBoth returns what one of the suite's programs finds of two runtimes. It
// spends most of its time waiting, so the two runs overlap.
func runOnBoth(t *testing.T, program, first, second string) (report, report) {
	t.Helper()
	start := func(runtimePath string) *rig.Process {
		cmd := exec.Command("unshare", "--mount", "--propagation", "private", "sh", "-c", confine, "confine", rig.NewCgroup(t), "./"+program)
		cmd.Dir = rig.CachePath(suiteCache)
		cmd.Env = append(os.Environ(), "RUNTIME="+runtimePath, "TMPDIR="+rig.TempDir(t))
		return rig.Spawn(t, cmd)
	}
	finish := func(run *rig.Process) report {
		result := run.Wait()
		return parseReport(result.Stdout, result.Code, strings.TrimSpace(result.Stderr))
	}
	one, other := start(first), start(second)
	return finish(one), finish(other)
}

// pinned returns a link to the binary that pins a policy, since the suite passes no flags.
func pinned(t *testing.T, policy string) string {
	t.Helper()
	link := filepath.Join(rig.TempDir(t), "agentrun-"+policy)
	rig.Must(t, os.Symlink(rig.Binary(), link))
	return link
}

// updateSpec is a runtime that edits a bundle and then calls the real one.
// The suite's seccomp profile, from 2019, denies calls that runc now makes after
// loading it, so that as published runc starts hardly any of the suite's containers.
// Capabilities that this machine withholds even from root are taken out too.
const updateSpec = `#!/bin/sh
set -e
if [ "$1" = create ]; then
	for word; do [ "$flag" != --bundle ] || config=$word/config.json; flag=$word; done
	if [ -f "$config" ]; then
		updated=$(jq --argjson withheld '%s' '
			if .linux.seccomp.syscalls then .linux.seccomp.syscalls += [{action: "SCMP_ACT_ALLOW", names: [
				"statx", "openat2", "faccessat2", "close_range", "rseq", "epoll_pwait2",
				"fsopen", "fsconfig", "fsmount", "open_tree"]}] else . end
			| if .process.capabilities then .process.capabilities[] -= $withheld else . end' "$config")
		printf %%s "$updated" > "$config"
	fi
fi
exec %s "$@"
`

// withUpdatedSpecs returns a runtime that is given the suite's specs brought up to date.
func withUpdatedSpecs(t *testing.T, runtimePath string) string {
	t.Helper()
	withheld := []string{}
	for _, c := range capability.ListKnown() {
		if held, _ := capability.GetBound(c); !held {
			withheld = append(withheld, "CAP_"+strings.ToUpper(c.String()))
		}
	}
	list, err := json.Marshal(withheld)
	rig.Must(t, err)
	script := rig.WriteFile(t, filepath.Join(rig.TempDir(t), "runtime"), fmt.Sprintf(updateSpec, list, runtimePath))
	rig.Must(t, os.Chmod(script, 0o755))
	return script
}
