package credential

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/agentrun/agentrun/internal/reexec"
	"github.com/agentrun/agentrun/policy"
)

func TestACredentialIsRevokedOnceWhenItsContainerExits(t *testing.T) {
	f := newFixture(t)
	grant, exit := f.start(f.request("job", f.minted("token")))
	if got := grant.Exposed["token"]; got != "token-of-job" {
		t.Errorf("the value is %q", got)
	}
	f.sweep("")
	f.expect("revoked", "")
	exit()
	f.await("revoked", "token-of-job")
	f.check(f.Release("job"))
	f.expect("revoked", "token-of-job\n")
	f.expectEmptyStore()
}

func TestRacingReleasesRevokeOnceAndEndTheKeeper(t *testing.T) {
	f := newFixture(t)
	grant, exit := f.start(f.request("job", f.minted("a"), f.minted("b")))
	exit()
	var releases sync.WaitGroup
	for range 4 {
		releases.Go(func() {
			if err := f.Release("job"); err != nil {
				t.Error(err)
			}
		})
	}
	releases.Wait()
	f.expect("revoked", "a-of-job\nb-of-job\n")
	f.check(grant.keeper.process.Await(t.Context(), 0))
	f.expectEmptyStore()
}

func TestTheCommandIsToldWhoItMintsFor(t *testing.T) {
	f := newFixture(t)
	t.Setenv("AGENTRUN_POD", "inherited")
	credential := f.minted("token")
	credential.From.Command = f.shell("echo $AGENTRUN_ID $AGENTRUN_POLICY $AGENTRUN_SESSION $AGENTRUN_POD $AGENTRUN_NAMESPACE")
	request := f.request("job", credential)
	request.Origin.Session, request.PodName, request.PodNamespace = "work", "agent-0", "team-a"
	if grant, _ := f.start(request); grant.Exposed["token"] != "job test work agent-0 team-a" {
		t.Errorf("the command saw %q", grant.Exposed["token"])
	}
}

func TestAFailedMintSaysWhyAndWhatWasMintedIsRevoked(t *testing.T) {
	defer func(usual time.Duration) { timeLimit = usual }(timeLimit)
	timeLimit = 3 * time.Second
	for _, c := range []struct{ script, wantError, alsoRevoked string }{
		{"echo s3cret; echo no quota for s3cret >&2; exit 3", "exit status 3: no quota for ***", ""},
		{"echo s3cret; sleep 600", "took longer than 3s", "s3cret\n"},
		{"true", "its value is empty", ""},
		{"printf 's3cret\\r\\nX-Other: 1'", "one line of printable ASCII", "s3cret\r\nX-Other: 1"},
		{"head -c 70000 /dev/zero", "over 64 KiB", ""},
	} {
		f := newFixture(t)
		broken := f.injected("second")
		broken.From.Command = f.shell(c.script)
		_, err := f.Acquire(f.request("job", f.injected("first"), broken))
		if text := fmt.Sprint(err); !strings.Contains(text, c.wantError) || strings.Contains(text+f.read("audit/job.jsonl"), "s3cret") {
			t.Errorf("%s: got %v, want %s", c.script, err, c.wantError)
		}
		f.check(f.Release("job"))
		f.expect("revoked", "first-of-job\n"+c.alsoRevoked)
		f.expectEmptyStore()
	}
}

func TestAMissingSourceIsNotMistakenForAMissingEntrypoint(t *testing.T) {
	f := newFixture(t)
	for _, from := range []policy.CredentialSource{{File: f.dir + "/absent"}, {Command: []string{f.dir + "/absent"}}} {
		_, err := f.Acquire(f.request("job", policy.Credential{Name: "token", Expose: true, From: from}))
		if text := fmt.Sprint(err); !strings.Contains(text, "/absent") || strings.Contains(text, "no such file") {
			t.Errorf("got %v", err)
		}
		f.check(f.Release("job"))
	}
}

func TestAValueMintedAfterItsCreatorWasKilledIsRevoked(t *testing.T) {
	f := newFixture(t)
	credential := f.minted("token")
	credential.From.Command = f.shell("echo yes >started; until [ -e go ]; do sleep 0.01; done; echo late >&2; echo late")
	creator := reexec.Command(creatorRole)
	creator.Stdin = bytes.NewReader(must(json.Marshal(creatorInput{f.Store, f.request("job", credential)})))
	f.check(creator.Start())
	f.await("started", "yes")
	_, _ = creator.Process.Kill(), creator.Wait()
	f.write("go", "")
	f.await("revoked", "late")
	f.check(f.Release("job"))
	f.expect("revoked", "late\n")
}

func TestTheNextContainerRevokesWhatAKilledKeeperLeft(t *testing.T) {
	f := newFixture(t)
	grant, exit := f.start(f.request("job", f.minted("token")))
	f.check(grant.keeper.process.Await(t.Context(), unix.SIGKILL))
	exit()
	f.expect("revoked", "")
	f.start(f.request("next", f.minted("token")))
	f.expect("revoked", "token-of-job\n")
}

func TestAFailedRevocationIsRecordedAndRetried(t *testing.T) {
	f := newFixture(t)
	credential := f.minted("token")
	credential.From.Revoke = f.shell(`if [ -e up ]; then cat >>revoked; else echo "cannot revoke $(cat)" >&2; exit 1; fi`)
	grant, exit := f.start(f.request("job", credential))
	exit()
	f.check(f.Release("job"))
	f.await("audit/job.jsonl", "cannot revoke ***")
	f.write("up", "")
	f.check(grant.keeper.process.Await(t.Context(), 0))
	f.expect("revoked", "token-of-job\n")
	f.expectEmptyStore()
}

func TestContainersInOneNetworkShareWhatTheGateHolds(t *testing.T) {
	f := newFixture(t)
	join := func(id string) (*Grant, func()) {
		request := f.request(id, f.injected("shared"), f.minted("own"))
		request.Network, request.GateOnly = "/proc/self/ns/net", id == "pause"
		return f.start(request)
	}
	pause, exitPause := join("pause")
	app, exitApp := join("app")
	f.expect("minted", "shared-of-pause\nown-of-app\n")
	if !bytes.Equal(pause.authority, app.authority) || f.GateKeys("app") != f.GateKeys("pause") {
		t.Error("the containers have different authorities or keys")
	}
	exitPause()
	f.check(f.Release("pause"))
	f.expect("revoked", "")
	exitApp()
	f.check(f.Release("app"))
	if got := f.read("revoked"); strings.Count(got, "\n") != 2 || !strings.Contains(got, "shared-of-pause") || !strings.Contains(got, "own-of-app") {
		t.Errorf("revoked %q", got)
	}
	if later, _ := join("later"); bytes.Equal(later.authority, app.authority) {
		t.Error("the authority outlived its last container")
	}
}

func TestContainersThatJoinAtOnceMintOnce(t *testing.T) {
	f := newFixture(t)
	var creates sync.WaitGroup
	for i := range 4 {
		request := f.request(fmt.Sprint("job", i), f.injected("shared"))
		request.Network = "/proc/self/ns/net"
		creates.Go(func() { f.start(request) })
	}
	creates.Wait()
	if got := f.read("minted"); strings.Count(got, "\n") != 1 {
		t.Errorf("minted %q", got)
	}
}

func TestAStoredLeaseIsRevokedUnlessItsFormatIsNewer(t *testing.T) {
	for version, want := range map[string]string{"1": "old-token\n", "2": ""} {
		f := newFixture(t)
		f.check(os.CopyFS(f.Dir, os.DirFS("testdata/v1")))
		path := filepath.Join(f.vaultsDir(), "own-OLD/leases/token/terms")
		edit := strings.NewReplacer("DIR", f.dir, `"version":1`, `"version":`+version)
		f.check(os.WriteFile(path, []byte(edit.Replace(string(must(os.ReadFile(path))))), 0o600))
		if err := f.Release("old"); strings.Contains(fmt.Sprint(err), "format version 2") != (version == "2") {
			t.Errorf("version %s: got %v", version, err)
		}
		f.expect("revoked", want)
	}
}

func TestAContainerWithOtherCredentialsCannotJoin(t *testing.T) {
	f := newFixture(t)
	first, second := f.request("first", f.injected("shared")), f.request("second", f.injected("shared"))
	first.Network, second.Network = "/proc/self/ns/net", "/proc/self/ns/net"
	second.Policy.Credentials[0].Inject.Hosts[0].Host = "other.test"
	f.start(first)
	if _, err := f.Acquire(second); !strings.Contains(fmt.Sprint(err), "other credentials") {
		t.Errorf("got %v", err)
	}
	f.check(f.Release("second"))
	f.expect("revoked", "")
}
