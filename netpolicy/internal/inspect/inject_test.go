package inspect

import (
	"crypto/x509"
	"net/http"
	"strings"
	"testing"

	"github.com/agentrun/agentrun/internal/gatekeys"
)

const injectPolicy = `
network:
  allow: [api.test, "*.pages.test", {host: other.test, methods: [GET]}]
credentials:
  - name: key
    from: {file: /key}
    inject: {hosts: [api.test, "*.pages.test", "local.test:8080", "named.test:443"]}
`

func TestTheCredentialGoesOnlyWhereTheRuleSays(t *testing.T) {
	h := newHarness(t, injectPolicy, nil)
	for url, injected := range map[string]bool{
		"https://api.test/":        true,
		"https://a.b.pages.test/":  true,
		"http://local.test:8080/":  true,
		"https://named.test/":      true,
		"http://api.test/":         false,
		"https://api.test:8443/":   false,
		"https://other.test/":      false,
		"http://pages.test/":       false,
		"http://local.test/":       false,
		"http://api.test.not.test": false,
	} {
		h.do("GET", url, "", "Authorization", "mine")
		want := "mine"
		if injected {
			want = "Bearer " + secret
		}
		if got := h.seenOnce().Header.Get("Authorization"); got != want {
			t.Errorf("%s got %q, want %q", url, got, want)
		}
	}
	for _, host := range []string{"api.test", "named.test"} {
		if added := h.rules.Load().injectionsFor(target{host: host, port: 443}); len(added) > 0 {
			t.Errorf("plain HTTP to %s:443 gets the credential", host)
		}
	}
}

func TestTheClientsOwnCredentialsAreReplaced(t *testing.T) {
	h := newHarness(t, injectPolicy, nil)
	send(h.connectTLS("api.test"), "POST / HTTP/1.1\r\nHost: api.test\r\nConnection: Authorization\r\n"+
		"Authorization: mine\r\nauthorization: mine\r\nX_Api_Key: mine\r\nCookie: session=mine\r\n"+
		"Trailer: Authorization\r\nTransfer-Encoding: chunked\r\n\r\n0\r\nAuthorization: mine\r\n\r\n", 1)
	request := h.seenOnce()
	var all strings.Builder
	_, _ = request.Header.Write(&all), request.Trailer.Write(&all)
	if strings.Contains(all.String(), "mine") || request.Header.Get("Authorization") != "Bearer "+secret {
		t.Errorf("the server got:\n%s", &all)
	}
	if event := h.awaitEvent(func(e Event) bool { return e.Allowed }); event.Credential != "key" {
		t.Errorf("recorded %+v", event)
	}
}

func TestBasicAuthenticationIsSentAndItsEchoRemoved(t *testing.T) {
	h := newHarness(t, "credentials: [{name: key, from: {file: /key}, inject: {hosts: [git.test], basic_user: robot}}]",
		func(w http.ResponseWriter, r *http.Request) {
			if user, password, _ := r.BasicAuth(); user == "robot" && password == secret {
				_, _ = w.Write([]byte(r.Header.Get("Authorization")))
			}
		})
	if got := h.do("GET", "https://git.test/", "").body; strings.TrimRight(got, "*=") != "Basic " {
		t.Errorf("got %q", got)
	}
}

func TestAnUnverifiedServerGetsNothing(t *testing.T) {
	h := newHarness(t, injectPolicy, nil)
	stranger := must(gatekeys.NewAuthority([]string{"test"}))
	if err := h.SetPolicy(loadPolicy(t, injectPolicy), stranger.PEM()); err != nil {
		t.Fatal(err)
	}
	got := h.do("GET", "https://api.test/", "")
	if got.StatusCode != http.StatusBadGateway || !strings.Contains(got.body, "network.trust_ca") || len(h.seen()) > 0 {
		t.Errorf("got %d %q", got.StatusCode, got.body)
	}
}

func TestTheAuthoritySignsInVainForOtherHosts(t *testing.T) {
	h := newHarness(t, injectPolicy, nil)
	for host, trusted := range map[string]bool{"api.test": true, "a.pages.test": true, "bank.test": false, "notapi.test": false} {
		leaf := must(x509.ParseCertificate(must(h.issuer.certificate(host)).Certificate[0]))
		if _, err := leaf.Verify(x509.VerifyOptions{DNSName: host, Roots: h.trust}); (err == nil) != trusted {
			t.Errorf("verifying %s: %v", host, err)
		}
	}
}
