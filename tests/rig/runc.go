package rig

import "testing"

// runcVersion is the release whose libcontainer agentrun is built on.
const runcVersion = "v1.5.3"

// FetchRunc builds runc as it is released, unless it is cached. Pass it to Main.
func FetchRunc() error {
	return goInstall("runc-"+runcVersion, "CGO_ENABLED=1", "-tags=seccomp,netgo,osusergo", "github.com/opencontainers/runc@"+runcVersion)
}

// Runc is the path of that runc. The one on the PATH may be much older.
func Runc(t testing.TB) string {
	t.Helper()
	path := CachePath("runc-" + runcVersion + "/runc")
	Require(t, path)
	return path
}

// NewRunc is NewRuntime for that runc, to compare with. It takes no policy.
func NewRunc(t testing.TB) *Runtime {
	t.Helper()
	r := newRuntime(t, TempDir(t))
	r.Binary, r.flags = Runc(t), []string{"--root", r.Root}
	t.Cleanup(r.cleanUp)
	return r
}
