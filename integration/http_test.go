package integration

import (
	"fmt"
	"net/http"
	"net/http/cgi"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/agentrun/agentrun/tests/rig"
)

// Covers: credentials.inject.basic_user
func TestGitHubReadAllowsCloneAndFetchButNotPush(t *testing.T) {
	t.Parallel()
	rig.Require(t, "git")
	tokens, in, root := newTokenService(t), rig.NewInternet(t), rig.TempDir(t)
	const commit = "git -c user.name=agent -c user.email=agent@example.test commit --quiet --allow-empty --message"
	repository := filepath.Join(root, "team/app.git")
	rig.Do(t, "sh", "-ec", "git init --quiet $0/work; cd $0/work; "+commit+" first; git clone --quiet --bare . $1", root, repository).OK()
	in.Serve("github.com", tokens.guard(&cgi.Handler{
		Path: filepath.Join(rig.Do(t, "git", "--exec-path").OK(), "git-http-backend"),
		Env:  []string{"GIT_PROJECT_ROOT=" + root, "GIT_HTTP_EXPORT_ALL=1", "REMOTE_USER=agent"},
	}))
	cloneAndPush := func(allow string) rig.Result {
		b := rig.NewDebianBundle(t, "sh", "-ec", "git clone --quiet https://github.com/team/app.git /tmp/app; cd /tmp/app; git fetch; "+
			"git log --format='cloned %s'; "+commit+" second; git push")
		return rig.NewRuntime(t).WithPolicy(fmt.Sprintf(`version: 1
network: {allow: [%s], trust_ca: [%s]}
credentials: [{name: github, from: {file: %s}, inject: {hosts: [github.com], basic_user: x-access-token}}]
`, allow, in.CAFile, tokens.file())).Run(b.Join(specs.NetworkNamespace, in.Namespace().Path))
	}
	tip := func() rig.Result { return rig.Do(t, "git", "-C", repository, "log", "-1", "--format=%s") }

	cloneAndPush(`"preset:github-read", github.com`).Fails("cloned first", "403")
	tip().Prints("first")
	cloneAndPush("github.com").OK()
	tip().Prints("second")
}

// Covers: network.allow.host network.allow.methods network.allow.paths network.deny.host network.deny.methods network.deny.paths
func TestCurlGetsOnlyWhatHTTPRulesAllow(t *testing.T) {
	t.Parallel()
	in := rig.NewInternet(t)
	api, other := in.Serve(in.Name("api"), rig.Text("served")), in.Serve(in.Name("other"), rig.Text("served"))
	policy := fmt.Sprintf(`version: 1
network:
  allow: ["*.%s", {host: %s, methods: [GET], paths: ["/v1/**"]}]
  deny: [{host: %[2]s, methods: [GET], paths: [/v1/secrets]}]
  trust_ca: [%s]
`, in.Domain, api.Name, in.CAFile)
	c := rig.NewRuntime(t).WithPolicy(policy).Start(rig.NewDebianBundle(t).Join(specs.NetworkNamespace, in.Namespace().Path))
	curl := func(args string) rig.Result {
		return c.Shell("curl --silent --show-error --fail-with-body --path-as-is " + args)
	}

	curl("--http1.1 https://" + api.Name + "/v1/a").Prints("served")
	curl("--http2 --write-out %{http_version} https://" + api.Name + "/x/../v1/b").Prints("served2")
	for _, start := range []string{"--http1.1 https://", "--http2 https://", "http://"} {
		url := start + api.Name
		curl("--data x "+url+"/v1/a").Fails("403", "network.allow {host: "+api.Name+", methods: [GET], paths: [/v1/**]}")
		curl(url + "/v1/%2e%2e/admin").Fails("403")
		curl(url+"/v1/secrets").Fails("403", "network.deny")
		curl("--header 'Host: " + other.Name + "' " + url + "/v1/a").Fails("403")
	}
	want := []string{"http GET " + api.Name + "/v1/a", "http GET " + api.Name + "/v1/b"}
	if seen := append(api.Seen("http"), other.Seen("http")...); !slices.Equal(seen, want) {
		t.Errorf("the servers saw %q, want %q", seen, want)
	}
}

func TestNpmReadsAScopedPackageFromAReadOnlyRegistry(t *testing.T) {
	t.Parallel()
	in := rig.NewInternet(t)
	registry := in.Serve(in.Name("registry"), http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !strings.EqualFold(r.RequestURI, "/@team%2Fdemo") {
			http.NotFound(w, r)
			return
		}
		fmt.Fprint(w, `{"name":"@team/demo","dist-tags":{"latest":"1.2.3"},"versions":{"1.2.3":{"name":"@team/demo","version":"1.2.3"}}}`)
	}))
	policy := fmt.Sprintf(`{version: 1, network: {allow: [{host: %s, methods: [GET], paths: ["/@team/**"]}], trust_ca: [%s]}}`, registry.Name, in.CAFile)
	b := rig.NewDebianBundle(t, "npm", "view", "--no-update-notifier", "--registry", "https://"+registry.Name, "@team/demo", "version")
	rig.NewRuntime(t).WithPolicy(policy).Run(b.Join(specs.NetworkNamespace, in.Namespace().Path)).Prints("1.2.3")
}

func TestAnUpdateChangesHTTPRulesButNotWhichHostsAreInspected(t *testing.T) {
	t.Parallel()
	in := rig.NewInternet(t)
	api := in.Serve(in.Name("api"), rig.Text("served"))
	rt := rig.NewRuntime(t)
	write := func(host, path string) string {
		return rt.WritePolicy("job", fmt.Sprintf("{version: 1, network: {allow: [{host: %s, paths: [%s]}], trust_ca: [%s]}}", host, path, in.CAFile))
	}
	write(api.Name, "/old")
	c := rt.With("--policy", "job").Start(rig.NewBundle(t).Join(specs.NetworkNamespace, in.Namespace().Path))
	rt.Do("policy", "update", c.ID, write(api.Name, "/new")).OK()
	rt.Do("policy", "update", c.ID, write(in.Name("other"), "/old")).Fails("need a new sandbox")
	c.Exec("probe", "http", "https://"+api.Name+"/new").Prints("served")
	c.Exec("probe", "http", "https://"+api.Name+"/old").Fails("403")
}
