package inspect

import (
	"crypto/tls"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
)

const readOnlyPolicy = `
network:
  allow:
    - {host: api.test, methods: [GET], paths: ["/v1/**", "/@scope/*"]}
    - api.test:8080
    - api.test
    - other.test
    - wiki.test
  deny:
    - {host: wiki.test, paths: ["/admin"]}
`

func TestTheServerGetsThePathThatWasMatched(t *testing.T) {
	h := newHarness(t, readOnlyPolicy, nil)
	for sent, want := range map[string]string{
		"/v1/a?q=/../x;y":      "/v1/a?q=/../x;y",
		"/v1/a/":               "/v1/a/",
		"/x/../v1/./a":         "/v1/a",
		"/x/%2e%2E/v1//%61":    "/v1/a",
		"/@scope%2Fname":       "/@scope%2Fname",
		"/@scope%2fname":       "/@scope%2fname",
		"/v1/a%3Fb%20c#d":      "/v1/a%3Fb%20c%23d",
		"https://api.test/v1/": "/v1/",
	} {
		send(h.connectTLS("api.test"), "GET "+sent+" HTTP/1.1\r\nHost: api.test\r\n\r\n", 1)
		if got := h.seenOnce().RequestURI; got != want {
			t.Errorf("%s reached the server as %s, want %s", sent, got, want)
		}
	}
}

func TestNoRequestGetsRoundTheRules(t *testing.T) {
	h := newHarness(t, readOnlyPolicy, nil)
	for _, line := range []string{
		"POST /v1/a", "get /v1/a", "GET /admin", "GET /v1x", "GET /v1/../admin", "GET /v1/%2e%2e/admin",
		"GET /v1/.%2E/admin", "GET /v1/..%2Fadmin", "GET /v1/%252e%252e/admin", "GET /v1/..;/admin",
		`GET /v1/..\admin`, "GET /v1/..%5Cadmin", "GET /v1/%c0%ae%c0%ae/admin", "GET /v1/a%00", "GET /v1/..%20/admin",
		"GET /@scope/a%2Fb", "GET https://other.test/v1/a", "GET https:v1/a", "OPTIONS *", "CONNECT api.test:443",
	} {
		request := line + " HTTP/1.1\r\nHost: api.test\r\n\r\n"
		statuses := append(send(h.connectTLS("api.test"), request, 1), send(h.connect("api.test:80"), request, 1)...)
		if seen := h.seen(); !slices.Equal(statuses, []int{403, 403}) || len(seen) > 0 {
			t.Errorf("%s got %v, and the server saw %d requests", line, statuses, len(seen))
		}
	}
}

func TestADenialNamesTheRule(t *testing.T) {
	h := newHarness(t, readOnlyPolicy, nil)
	const rule = "network.allow {host: api.test, methods: [GET], paths: [/v1/**, /@scope/*]}"
	got := h.do("DELETE", "https://api.test/v1/a?token=private", "")
	if got.StatusCode != http.StatusForbidden || !strings.Contains(got.body, rule) || !strings.Contains(got.body, `policy "test"`) {
		t.Errorf("got %d %q", got.StatusCode, got.body)
	}
	want := Event{Host: "api.test", Port: 443, Rule: rule, Reason: "no rule for this host allows it", Method: "DELETE", Path: "/v1/a", Status: 403}
	if event := h.awaitEvent(func(Event) bool { return true }); event != want {
		t.Errorf("recorded %+v, want %+v", event, want)
	}
}

func TestAPlainEntryDoesNotOpenAnotherPort(t *testing.T) {
	h := newHarness(t, readOnlyPolicy, nil)
	if !h.Inspects("api.test", 8080) || h.Inspects("other.test", 443) {
		t.Error("every port of api.test should be inspected, and none of other.test")
	}
	if statuses := send(h.connect("api.test:8080"), "GET /v1/a HTTP/1.1\r\nHost: api.test\r\n\r\n", 1); len(statuses)+len(h.seen()) > 0 {
		t.Errorf("port 8080 answered %v", statuses)
	}
	h.awaitEvent(func(e Event) bool { return e.Port == 8080 && !e.Allowed })
}

func TestDenyRulesCoverLenientSpellings(t *testing.T) {
	h := newHarness(t, readOnlyPolicy, nil)
	for path, want := range map[string]int{"/page": 200, "/admin": 403, "/Admin/": 403, "/admin;x=1": 403, "//a/../%61dmin": 403} {
		if got := h.do("POST", "https://wiki.test"+path, "").StatusCode; got != want {
			t.Errorf("%s got %d, want %d", path, got, want)
		}
	}
}

func TestEveryRequestsHostIsChecked(t *testing.T) {
	h := newHarness(t, readOnlyPolicy, nil)
	var raw string
	for _, host := range []string{"OTHER.test.:80", "api.test", "other.test:81", "other.test"} {
		raw += "GET //a/../b HTTP/1.1\r\nHost: " + host + "\r\n\r\n"
	}
	if got := send(h.connect("other.test:80"), raw, 4); !slices.Equal(got, []int{200, 403, 403, 200}) {
		t.Errorf("got %v", got)
	}
	for _, request := range h.seen() {
		if request.Host != "other.test" || request.RequestURI != "//a/../b" {
			t.Errorf("the server saw %s%s; a host without rules gets its paths unchanged", request.Host, request.RequestURI)
		}
	}

	request := must(http.NewRequest(http.MethodGet, "https://api.test/v1/a", nil))
	request.Host = "other.test"
	if got := h.roundTrip(h.client(true), request); got.StatusCode != http.StatusForbidden || got.ProtoMajor != 2 {
		t.Errorf("another :authority got %s %d", got.Proto, got.StatusCode)
	}
}

func TestTheServerNameMustBeTheHostConnectedTo(t *testing.T) {
	h := newHarness(t, readOnlyPolicy, nil)
	if tls.Client(h.connect("api.test:443"), &tls.Config{ServerName: "wiki.test", RootCAs: h.trust}).Handshake() == nil {
		t.Error("the handshake succeeded")
	}
	h.awaitEvent(func(e Event) bool { return e.Rule == ruleHandshake && strings.Contains(e.Reason, "wiki.test") })
}

func TestNoRequestCanBeSmuggled(t *testing.T) {
	h := newHarness(t, readOnlyPolicy, nil)
	const hidden = "POST /admin HTTP/1.1\r\nHost: api.test\r\n\r\n"
	for _, framing := range []string{
		"Content-Length: 45\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
		"Content-Length: 0\r\nContent-Length: 40\r\n\r\n",
		"Transfer-Encoding: xchunked\r\n\r\n",
		"Transfer-Encoding : chunked\r\n\r\n",
		"Content-Length: 40\r\nConnection: content-length\r\n\r\n",
		"Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: AAMAAABk\r\n\r\n",
		"Connection: Upgrade\r\nUpgrade: websocket\r\n\r\n",
		"X-HTTP-Method-Override: DELETE\r\nX_Original_URL: /admin\r\n\r\n",
	} {
		send(h.connect("api.test:80"), "GET /v1/a HTTP/1.1\r\nHost: api.test\r\n"+framing+hidden+"GET / HTTP/1.0\r\n\r\n", 3)
		for _, request := range h.seen() {
			header := request.Header
			if request.Method != http.MethodGet || request.URL.Path != "/v1/a" || header.Get("Upgrade") == "h2c" ||
				header.Get("X-Http-Method-Override")+header.Get("X_original_url") != "" || request.body != "" && !request.Close {
				t.Errorf("after %q the server saw %s %s %v", framing, request.Method, request.URL, header)
			}
		}
	}
}

func TestBothDirectionsStreamUnbuffered(t *testing.T) {
	eachProtocol(t, func(t *testing.T, http2 bool) {
		h := newHarness(t, injectPolicy, func(w http.ResponseWriter, r *http.Request) {
			for buffer := make([]byte, 64); ; {
				n, err := r.Body.Read(buffer)
				_, _ = w.Write(buffer[:n])
				if _ = http.NewResponseController(w).Flush(); err != nil {
					return
				}
			}
		})
		body, say := io.Pipe()
		defer say.Close()
		go func() { _, _ = io.WriteString(say, "one\n") }()
		response := must(h.client(http2).Post("https://api.test/", "text/plain", body)) //nolint:bodyclose // It is closed below.
		defer response.Body.Close()
		for _, line := range []string{"one\n", "two\n"} {
			echo := make([]byte, len(line))
			if _, err := io.ReadFull(response.Body, echo); err != nil || string(echo) != line {
				t.Fatalf("got %q, %v; want %q", echo, err, line)
			}
			must(io.WriteString(say, "two\n"))
		}
		if (response.ProtoMajor == 2) != http2 {
			t.Errorf("the client spoke %s", response.Proto)
		}
	})
}

func TestANewPolicyEndsOnlyTheRequestsThatItDenies(t *testing.T) {
	finish := make(chan struct{})
	h := newHarness(t, readOnlyPolicy, func(w http.ResponseWriter, r *http.Request) {
		_ = http.NewResponseController(w).Flush()
		select {
		case <-finish:
		case <-r.Context().Done():
		}
	})
	client := h.client(true)
	kept, denied := must(client.Get("https://api.test/v1/a")), must(client.Get("https://api.test/v1/b")) //nolint:bodyclose // They are closed below.
	defer kept.Body.Close()
	defer denied.Body.Close()
	if err := h.SetPolicy(loadPolicy(t, "network: {allow: [{host: api.test, paths: [/v1/a]}]}"), h.roots); err != nil {
		t.Fatal(err)
	}
	if _, err := io.ReadAll(denied.Body); err == nil {
		t.Error("the denied response ended as if it were whole")
	}
	close(finish)
	if _, err := io.ReadAll(kept.Body); err != nil {
		t.Errorf("the allowed response broke: %v", err)
	}
	if got := h.roundTrip(client, must(http.NewRequest(http.MethodGet, "https://api.test/v1/b", nil))); got.StatusCode != http.StatusForbidden {
		t.Errorf("the open connection's next request got %d", got.StatusCode)
	}
}

func TestANewPolicyCannotInspectAHostBeyondTheAuthority(t *testing.T) {
	h := newHarness(t, readOnlyPolicy, nil)
	err := h.SetPolicy(loadPolicy(t, "network: {allow: [{host: notapi.test, methods: [GET]}]}"), h.roots)
	if err == nil || !strings.Contains(err.Error(), "notapi.test") || !h.Inspects("api.test", 443) {
		t.Errorf("got %v; want an error that names the host, and the old rules kept", err)
	}
}

func TestPlainHTTPGoesToTheProxyAsARequest(t *testing.T) {
	h := newHarness(t, readOnlyPolicy+"  proxy: http://user:password@proxy.test:3128\n", nil)
	for url, want := range map[string]string{"http://other.test/a": "http://other.test/a", "https://api.test/v1/a": "/v1/a"} {
		h.do("GET", url, "")
		got := h.seenOnce()
		if got.RequestURI != want || (got.Header.Get("Proxy-Authorization") != "") != (want == url) {
			t.Errorf("%s went out as %s %v", url, got.RequestURI, got.Header)
		}
	}
}

func TestHTTP2WithoutTLSIsCheckedAndKeepsItsTrailers(t *testing.T) {
	h := newHarness(t, readOnlyPolicy, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set(http.TrailerPrefix+"Grpc-Status", "0")
		_, _ = io.WriteString(w, r.Proto+" "+r.Header.Get("Te"))
	})
	client := h.client(true)
	protocols := new(http.Protocols)
	protocols.SetUnencryptedHTTP2(true)
	client.Transport.(*http.Transport).Protocols = protocols
	request := must(http.NewRequest(http.MethodPost, "http://other.test:50051/Service/Call", strings.NewReader("message")))
	request.Header.Set("Te", "trailers")
	if got := h.roundTrip(client, request); got.body != "HTTP/2.0 trailers" || got.Trailer.Get("Grpc-Status") != "0" {
		t.Errorf("got %q, with trailers %v", got.body, got.Trailer)
	}
	request = must(http.NewRequest(http.MethodGet, "http://other.test:50051/", nil))
	request.Host = "api.test"
	if got := h.roundTrip(client, request); got.StatusCode != http.StatusForbidden {
		t.Errorf("another :authority got %d", got.StatusCode)
	}
}
