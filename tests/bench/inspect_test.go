package bench

import (
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/agentrun/agentrun/tests/rig"
)

// BenchmarkInspectedRequest times HTTPS requests on a connection that is open
// already, with the gate in between and without it.
func BenchmarkInspectedRequest(b *testing.B) {
	const allowedMicroseconds = 1000
	in := rig.NewInternet(b)
	server := in.Serve(in.Name("api"), http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		fmt.Fprintf(w, `{"text":%q,"usage":{"input_tokens":1,"output_tokens":1}}`, strings.Repeat("word ", 200))
	}))
	start := func(policy string) *rig.Container {
		bundle := rig.NewBundle(b).Join(specs.NetworkNamespace, in.Namespace().Path)
		rig.WriteFile(b, filepath.Join(bundle.Rootfs, "etc/ssl/cert.pem"), rig.ReadFile(b, in.CAFile))
		rig.WriteFile(b, filepath.Join(bundle.Rootfs, "etc/resolv.conf"), "nameserver "+rig.DNSAddress)
		return rig.NewRuntime(b).WithPolicy(policy).Start(bundle)
	}
	open := start("{version: 1, network: {mode: open}}")
	gated := start(fmt.Sprintf(`version: 1
network: {allow: [{host: %[1]s, methods: [GET], paths: ["/v1/**"]}], trust_ca: [%s]}
credentials: [{name: key, from: {command: [/bin/echo, sk-benchmark]}, inject: {hosts: [%[1]s]}}]
inference: [{provider: anthropic, url: "https://%[1]s", credential: key, models: ["claude-*"], max_requests: 1000000}]
`, server.Name, in.CAFile))

	for _, request := range []struct {
		title string
		args  []string
	}{
		{"HTTP rules and a credential", []string{"https://" + server.Name + "/v1/items"}},
		{"inference, 10 kB prompt", []string{"https://" + server.Name + "/v1/messages", fmt.Sprintf(`{"model":"claude-x","system":%q}`, strings.Repeat("word ", 2000))}},
	} {
		from := func(name string, c *rig.Container) contender {
			return contender{name: name, measure: func() float64 {
				median, err := strconv.ParseFloat(c.Exec(append([]string{"probe", "time-http", "300"}, request.args...)...).OK(), 64)
				rig.Must(b, err)
				return median
			}}
		}
		r := row{title: "request: " + request.title + " (target: 1 ms more)", unit: "µs", rounds: 10}
		measured := r.interleave(from("mode: open", open), from("through the gate", gated))
		r.target = 1 + allowedMicroseconds/measured[0].median()
		r.record(b, measured...)
	}
}
