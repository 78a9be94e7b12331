package credential

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/agentrun/agentrun/audit"
	"github.com/agentrun/agentrun/internal/reexec"
	"github.com/agentrun/agentrun/policy"
)

// creatorRole acquires a grant as `create` would, for tests to kill.
const creatorRole reexec.Role = "creator"

type creatorInput struct {
	Store   Store
	Request Request
}

func TestMain(m *testing.M) {
	reexec.Dispatch(map[reexec.Role]func() error{KeeperRole: RunKeeper, creatorRole: func() error {
		var input creatorInput
		if err := json.NewDecoder(os.Stdin).Decode(&input); err != nil {
			return err
		}
		_, err := input.Store.Acquire(input.Request)
		return err
	}})
	os.Exit(m.Run())
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// fixture is a store, and a folder in which commands leave their traces.
type fixture struct {
	*testing.T
	Store
	dir string
}

func newFixture(t *testing.T) fixture {
	f := fixture{T: t, Store: Store{Dir: must(os.MkdirTemp("/dev/shm", "agentrun-test-"))}, dir: t.TempDir()}
	t.Cleanup(func() { _ = os.RemoveAll(f.Dir) })
	return f
}

func (f fixture) shell(script string) []string {
	return []string{"/bin/sh", "-c", "cd " + f.dir + " && " + script}
}

// minted is an exposed credential whose value is its name and its container's.
func (f fixture) minted(name string) policy.Credential {
	return policy.Credential{Name: name, Env: strings.ToUpper(name), Expose: true, From: policy.CredentialSource{
		Command: f.shell(`echo "$AGENTRUN_CREDENTIAL-of-$AGENTRUN_ID" | tee -a minted`),
		Revoke:  f.shell("cat >>revoked"),
	}}
}

func (f fixture) injected(name string) policy.Credential {
	credential := f.minted(name)
	credential.Expose = false
	credential.Inject = &policy.Injection{Hosts: []policy.Destination{{Host: "api.test"}}}
	return credential
}

func (f fixture) request(id string, credentials ...policy.Credential) Request {
	return Request{
		Holder: id, Origin: audit.Origin{Container: id}, DataDir: f.dir,
		Policy: &policy.Policy{Name: "test", Credentials: credentials},
	}
}

// start acquires a grant for a stand-in for init, and returns what ends that.
func (f fixture) start(request Request) (grant *Grant, exit func()) {
	f.Helper()
	init := exec.Command("sleep", "600")
	f.check(init.Start())
	exit = func() { _, _ = init.Process.Kill(), init.Wait() }
	f.Cleanup(func() {
		exit()
		f.check(f.Release(request.Holder))
	})
	grant, err := f.Acquire(request)
	f.check(err)
	f.check(grant.Follow(init.Process.Pid))
	return grant, exit
}

func (f fixture) check(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f fixture) read(name string) string {
	content, _ := os.ReadFile(filepath.Join(f.dir, name))
	return string(content)
}

func (f fixture) write(name, content string) string {
	path := filepath.Join(f.dir, name)
	f.check(os.MkdirAll(filepath.Dir(path), 0o755))
	f.check(os.WriteFile(path, []byte(content), 0o644))
	return path
}

func (f fixture) expect(name, want string) {
	f.Helper()
	if got := f.read(name); got != want {
		f.Errorf("%s holds %q, want %q", name, got, want)
	}
}

func (f fixture) await(name, text string) {
	f.Helper()
	for deadline := time.Now().Add(time.Minute); !strings.Contains(f.read(name), text); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			f.Fatalf("%s holds %q, and never %q", name, f.read(name), text)
		}
	}
}

func (f fixture) expectEmptyStore() {
	f.Helper()
	if left := must(os.ReadDir(f.Dir)); len(left) > 0 {
		f.Errorf("the store still has %v: %v", left, must(f.vaults()))
	}
}
