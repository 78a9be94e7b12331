package stress

import (
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/agentrun/agentrun/tests/rig"
)

// dockersOwn matches what the daemon makes for itself, and renews at a restart.
var dockersOwn = regexp.MustCompile(`^process \d+ "[^\\]*(dockerd|containerd[-\w]*)\\x00|^mount (/run/docker/netns|.*/docker/root)|^cgroup .*/docker$|^rule table (nat|filter|raw) `)

// crashDockerd kills the daemon, and with it containerd, at some moment in the
// life of a short job.
func crashDockerd(l *lab, k *killer) {
	l.join(true) // Docker brings the uplink.
	docker := rig.NewDocker(l.t).WithPolicy(l.policy(l.api.Name))
	if l.isEngines == nil {
		l.plain, l.isEngines = docker.Runtime, dockersOwn.MatchString
		l.plain.WritePolicy("viewer", viewerPolicy)
		l.baseline = l.takeCensus()
	}
	// The job's output goes round the daemon, which may not be there to take it.
	output := rig.WriteFile(l.t, filepath.Join(rig.TempDir(l.t), "output"), "")
	id := docker.Do("create", "--stop-signal", "KILL",
		"--volume", l.workspace+":/workspace",
		"--volume", filepath.Join(l.bundle.Rootfs, "etc/secret")+":/etc/secret:ro",
		"--volume", output+":/output",
		rig.Busybox, "sh", "-c", "exec >/output"+l.escapeScript()+workScript).OK()

	start, hit := k.during(docker.Command("start", "--attach", id), docker.KillDaemon)
	if hit {
		docker.RestartDaemon()
	} else {
		start.Wait().OK()
	}
	docker.Do("rm", "--force", id).OK()
	if hit {
		// A daemon that dies takes the delete that it was running with it, and doesn't repeat that.
		l.plain.Do("delete", "--force", id).OK()
	}
	l.expectNothingLeft()
	said := rig.ReadFile(l.t, output)
	l.expectSealed(said)
	if _, done := workOf(said); done {
		l.expectWorkKept(id, said)
	}
}

// Docker says /var/run, and whoever cleans up after it may say /run.
func TestCrashesAreCleanedUpByAnotherPathToTheRoot(t *testing.T) {
	l := newLab(t)
	c := l.startAgent()
	link := filepath.Join(rig.TempDir(t), "link")
	rig.Must(t, os.Symlink(l.plain.Root, link))
	l.plain.With("--root", link).Do("delete", "--force", c.ID).OK()
	l.expectNothingLeft()
}
