package integration

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"github.com/agentrun/agentrun/tests/rig"
)

// Covers: credentials credentials.name credentials.env credentials.file credentials.expose
// Covers: credentials.from credentials.from.command credentials.from.revoke
func TestAnExposedCredentialLivesAsLongAsItsSandbox(t *testing.T) {
	t.Parallel()
	tokens := newTokenService(t)
	const show = `echo $API_TOKEN $(cat /run/secrets/api) $(stat -c %a:%u /run/secrets/api) $(stat -f -c %T /run/secrets/api)`
	want := tokens.token + " " + tokens.token + " 400:1000 tmpfs"
	b := rig.ShellBundle(t, show+"; exec sleep 3600")
	b.Spec.Process.User = specs.User{UID: 1000, GID: 1000}
	c := rig.NewRuntime(t).WithPolicy(tokens.exposingPolicy()).Start(b)
	c.Await(want)
	c.Shell(show).Prints(want)
	tokens.expect(1, 0)

	c.Stop()
	rig.Eventually(t, "revocation without a delete", func() bool { return len(tokens.log("revoked")) > 0 })
	c.Do("delete").OK()
	tokens.expect(1, 1)
}

func TestAnExposedFileBelongsToTheUserInAUserNamespace(t *testing.T) {
	t.Parallel()
	tokens := newTokenService(t)
	b := rig.ShellBundle(t, "echo $(cat /dev/key) $(stat -c %a:%u /dev/key)").Join(specs.UserNamespace, "")
	mapping := []specs.LinuxIDMapping{{HostID: 200000, Size: 65536}}
	b.Spec.Linux.UIDMappings, b.Spec.Linux.GIDMappings, b.Spec.Process.User.UID = mapping, mapping, 1000
	rig.Do(t, "chown", "-R", "200000:200000", b.Rootfs).OK()
	policy := strings.Replace(tokens.exposingPolicy(), "/run/secrets/api", "/dev/key", 1)
	rig.NewRuntime(t).WithPolicy(policy).Run(b).Prints(tokens.token + " 400:1000")
}

func TestAFailedCreateRevokesWhatItMinted(t *testing.T) {
	t.Parallel()
	tokens := newTokenService(t)
	rig.NewRuntime(t).WithPolicy(tokens.exposingPolicy()).Run(rig.NewBundle(t, "no-such-program")).Fails("executable file not found")
	tokens.expect(1, 1)
}

func TestNothingStartsIfMintingFails(t *testing.T) {
	t.Parallel()
	rt := rig.NewRuntime(t).WithPolicy(`version: 1
credentials: [{name: api, from: {command: [/bin/sh, -c, "echo the vault is sealed >&2; exit 1"]}, env: KEY, expose: true}]`)
	got := rt.Run(rig.NewBundle(t, "echo", "started")).Fails(`credential "api"`, "the vault is sealed")
	if got.Stdout != "" {
		t.Errorf("the container printed %q", got.Stdout)
	}
}

func TestAKilledCreateStillRevokes(t *testing.T) {
	t.Parallel()
	tokens := newTokenService(t)
	policy := strings.Replace(tokens.exposingPolicy(), "cat token", "until [ -e go ]; do sleep 0.01; done; cat token", 1)
	c := rig.NewRuntime(t).WithPolicy(policy).Container(rig.NewBundle(t))
	create := c.Launch("create")
	rig.Eventually(t, "minting", func() bool { return len(tokens.log("minted")) > 0 })
	rig.Must(t, create.Cmd.Process.Kill())
	create.Wait()
	rig.WriteFile(t, filepath.Join(tokens.dir, "go"), "")
	rig.Eventually(t, "revocation", func() bool { return len(tokens.log("revoked")) > 0 })
	c.Do("delete", "--force").OK()
	tokens.expect(1, 1)
}

func TestAFailedRevocationIsAuditedAndRetriedAfterDelete(t *testing.T) {
	t.Parallel()
	tokens := newTokenService(t)
	up := filepath.Join(tokens.dir, "up")
	rt := rig.NewRuntime(t).WithPolicy(strings.Replace(tokens.exposingPolicy(), "cat >>", "test -e "+up+" && cat >>", 1))
	c := rt.Container(rig.NewBundle(t, "true"))
	c.Launch("run").Wait().OK()
	rt.Do("audit", "--format", "json", c.ID).Says("not revoked")
	rig.WriteFile(t, up, "")
	rig.Eventually(t, "the retry", func() bool { return len(tokens.log("revoked")) > 0 })
	tokens.expect(1, 1)
}

// Covers: credentials.from.file
func TestCredentialsStayInMemoryWhereRunIsOnADisk(t *testing.T) {
	t.Parallel()
	tokens := newTokenService(t)
	rt := rig.NewRuntime(t).WithPolicy(fmt.Sprintf("version: 1\ncredentials: [{name: api, from: {file: %s}, file: /key, expose: true}]", tokens.file()))
	disk := rig.TempDir(t)
	run := rt.Container(rig.ShellBundle(t, "cat /key; echo; stat -f -c %T /key")).Command("run")
	script := `mkdir -p /run/agentrun-shared && mount --bind "$0" /run/agentrun-shared && "$@" && ! grep agentrun-credentials /proc/mounts`
	rig.Do(t, "unshare", append([]string{"--mount", "sh", "-c", script, disk}, run.Args...)...).Prints(tokens.token + "\ntmpfs")
	if found := filesWith(tokens.token, disk); len(found) > 0 {
		t.Errorf("the value is in %v", found)
	}
}

func TestTheFileOfAnInjectedCredentialCannotBeMountedEvenReadOnly(t *testing.T) {
	t.Parallel()
	tokens := newTokenService(t)
	rt := rig.NewRuntime(t).WithPolicy(fmt.Sprintf("version: 1\ncredentials: [{name: api, from: {file: %s}, inject: {hosts: [api.test]}}]", tokens.file()))
	for _, source := range []string{tokens.dir, tokens.file()} {
		rt.Run(rig.NewBundle(t, "true").Bind(source, "/keys", "ro")).Fails(`the mount at /keys, which holds the file of credential "api"`)
	}
}

func TestApplyHoldsBackAFileWithAnExposedCredential(t *testing.T) {
	t.Parallel()
	tokens, workspace := newTokenService(t), rig.TempDir(t)
	rt := rig.NewRuntime(t).WithPolicy(tokens.exposingPolicy() + "filesystem: {overlay: [/workspace]}")
	b := rig.ShellBundle(t, `echo "key = $API_TOKEN" >/workspace/leak; echo fine >/workspace/work`).Bind(workspace, "/workspace")
	rt.Run(b, "--session", "job").OK()
	rt.Do("session", "apply", "--yes", "job").Exits(3).Says("leak")
	if _, err := os.Stat(filepath.Join(workspace, "leak")); err == nil || rig.ReadFile(t, filepath.Join(workspace, "work")) != "fine\n" {
		t.Error("want only the harmless file applied")
	}
}

func TestContainersInOneNetworkShareACredentialThatOutlivesTheGate(t *testing.T) {
	t.Parallel()
	tokens, in := newTokenService(t), rig.NewInternet(t)
	api := in.Serve(in.Name("api"), tokens.guard(rig.Text("welcome")))
	rt := rig.NewRuntime(t)
	policy := rt.WritePolicy("shared", tokens.injectingPolicy(in, api.Name))
	rt = rt.With("--policy", "shared")
	network := in.Namespace().Path
	first := rt.Start(rig.NewBundle(t).Join(specs.NetworkNamespace, network))
	second := rt.Start(rig.NewBundle(t).Join(specs.NetworkNamespace, network))
	first.Do("delete", "--force").OK()
	second.Exec("probe", "http", "https://"+api.Name).Prints("welcome")

	gate, _ := rig.GateOf(t, second.State().Pid)
	if gate == 0 {
		t.Fatal("there is no gate")
	}
	rig.Must(t, unix.Kill(gate, unix.SIGKILL))
	rig.Eventually(t, "egress to close", func() bool { return second.Exec("probe", "http", "https://"+api.Name).Code != 0 })
	rt.Do("policy", "update", second.ID, policy).OK()
	second.Exec("probe", "http", "https://"+api.Name).Prints("welcome")
	tokens.expect(1, 0)
	second.Do("delete", "--force").OK()
	tokens.expect(1, 1)
}

// Covers: credentials.inject credentials.inject.hosts credentials.inject.header credentials.inject.format
func TestOrdinaryClientsTrustTheGateAndTheirOtherRoots(t *testing.T) {
	t.Parallel()
	tokens, in := newTokenService(t), rig.NewInternet(t)
	serve := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasPrefix(r.URL.Path, "/simple/") {
			w.Header().Set("Content-Type", "text/html")
			fmt.Fprint(w, `<a href="/demo-1.2.tar.gz">demo-1.2.tar.gz</a>`)
		} else if r.URL.Path == "/info/refs" {
			fmt.Fprint(w, strings.Repeat("1", 40), "\trefs/heads/main\n")
		} else if r.URL.Path == "/HEAD" {
			fmt.Fprintln(w, "ref: refs/heads/main")
		}
	})
	inspected, other := in.Serve(in.Name("api"), tokens.guard(serve)), in.Serve(in.Name("other"), serve)
	const clients = `for url; do
		curl --fail --silent --show-error $url
		git ls-remote $url | grep -q main
		pip index versions --disable-pip-version-check --retries 0 --index-url $url/simple demo | grep -q 1.2
		python3 -c 'import sys, urllib.request; urllib.request.urlopen(sys.argv[1])' $url
		node -e 'fetch(process.argv[1]).then(r => process.exit(r.ok ? 0 : 1))' $url
		probe http $url
	done`
	const imageBundle = "etc/ssl/certs/ca-certificates.crt"
	for name, urls := range map[string][]string{
		"with a bundle": {"https://" + inspected.Name, "https://" + other.Name},
		"without one":   {"https://" + inspected.Name},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := rig.NewDebianBundle(t, append([]string{"sh", "-exc", clients, "clients"}, urls...)...)
			b.Join(specs.NetworkNamespace, in.Namespace().Path)
			rig.Must(t, os.RemoveAll(filepath.Join(b.Rootfs, "etc/ssl/certs")))
			if len(urls) > 1 {
				rig.WriteFile(t, filepath.Join(b.Rootfs, imageBundle), rig.ReadFile(t, in.CAFile))
				b.Spec.Process.Env = append(b.Spec.Process.Env, "NODE_EXTRA_CA_CERTS=/"+imageBundle)
			}
			rig.NewRuntime(t).WithPolicy(tokens.injectingPolicy(in, inspected.Name)).Run(b).OK()
		})
	}
}

func TestAReadOnlyImageTrustsTheGateWithAnEmptyEnvironment(t *testing.T) {
	t.Parallel()
	tokens, in := newTokenService(t), rig.NewInternet(t)
	api := in.Serve(in.Name("api"), tokens.guard(rig.Text("welcome")))
	b := rig.NewDebianBundle(t, "env", "-i", "curl", "-sS", "https://"+api.Name).Join(specs.NetworkNamespace, in.Namespace().Path)
	b.Spec.Root.Readonly = true
	rig.NewRuntime(t).WithPolicy(tokens.injectingPolicy(in, api.Name)).Run(b).Prints("welcome")
}
