package rig

import "testing"

// RuncVersion is the release that agentrun is compared with.
const RuncVersion = "v1.5.3"

// FetchRunc builds that release, unless it is cached. Pass it to Main.
func FetchRunc() error { return FetchRuncAt(RuncVersion) }

// FetchRuncAt is FetchRunc for any release. It links statically, as runc's own
// releases and agentrun do.
func FetchRuncAt(version string) error {
	return goInstall("runc-static-"+version, "CGO_ENABLED=1", "-tags=seccomp,netgo,osusergo,urfave_cli_no_docs",
		"-ldflags=-s -w -linkmode=external -extldflags=-static", "github.com/opencontainers/runc@"+version)
}

// CachedRunc is where a release is, once it has been fetched.
func CachedRunc(version string) string { return CachePath("runc-static-" + version + "/runc") }

// Runc is the path of [RuncVersion]. The one on the PATH may be much older.
func Runc(t testing.TB) string {
	t.Helper()
	path := CachedRunc(RuncVersion)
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
