package inspect

import (
	"bufio"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestAClientThatHalfClosesGetsItsResponse(t *testing.T) {
	closed := make(chan struct{})
	h := newHarness(t, readOnlyPolicy, func(w http.ResponseWriter, r *http.Request) {
		<-closed
		_, _ = io.WriteString(w, "for "+r.Header.Get("X-Forwarded-For"))
	})
	conn := h.connect("other.test:80").(*net.TCPConn)
	must(io.WriteString(conn, "GET / HTTP/1.0\r\nHost: other.test\r\nX-Forwarded-For: 192.0.2.1\r\n\r\n"))
	_ = conn.CloseWrite()
	close(closed)
	if got := string(must(io.ReadAll(conn))); !strings.HasSuffix(got, "for 192.0.2.1") {
		t.Errorf("got %q", got)
	}
}

func TestAfterAHalfCloseOnlySilenceEndsARequest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		request, halfClose := context.WithCancel(t.Context())
		var response progress
		ctx, cancel := surviveHalfClose(request, t.Context(), &response)
		defer cancel()
		halfClose()
		for range 10 {
			_, _ = response.Write(nil)
			time.Sleep(halfCloseSilence / 2)
		}
		if ctx.Err() != nil {
			t.Error("a moving response was cancelled")
		}
		if time.Sleep(3 * halfCloseSilence); ctx.Err() == nil {
			t.Error("a silent response was not cancelled")
		}
	})
}

func TestAClientThatSendsEverythingFirstSeesItsDenial(t *testing.T) {
	h := newHarness(t, readOnlyPolicy, nil)
	conn := h.connectTLS("api.test")
	const size = 40 << 20
	if _, err := fmt.Fprintf(conn, "POST / HTTP/1.1\r\nHost: api.test\r\nContent-Length: %d\r\n\r\n%s", size, make([]byte, size)); err != nil {
		t.Fatal(err)
	}
	if line, err := bufio.NewReader(conn).ReadString('\n'); !strings.Contains(line, "403") {
		t.Errorf("got %q, %v", line, err)
	}
}

func TestHTTP10WorksOverTLS(t *testing.T) {
	h := newHarness(t, readOnlyPolicy, nil)
	conn := tls.Client(h.connect("api.test:443"), &tls.Config{ServerName: "api.test", RootCAs: h.trust, NextProtos: []string{"http/1.0"}})
	if got := send(conn, "GET /v1/a HTTP/1.0\r\n\r\n", 1); !slices.Equal(got, []int{200}) {
		t.Errorf("got %v", got)
	}
}

func TestAnotherProtocolOnAnInspectedPortIsRecorded(t *testing.T) {
	h := newHarness(t, readOnlyPolicy, nil)
	send(h.connect("wiki.test:22"), "SSH-2.0-client\r\n", 1)
	h.awaitEvent(func(e Event) bool { return e.Port == 22 && e.Rule == ruleSyntax && !e.Allowed })
}

func TestPatternsMayBeWrittenWithEscapes(t *testing.T) {
	h := newHarness(t, `network:
  allow: [{host: api.test, paths: ["/%40scope/**", "/star%2A", "/100%"]}]
  deny: [{host: api.test, paths: ["/@scope/a%20b/**", "/@scope/caf%C3%A9"]}]`, nil)
	for path, want := range map[string]int{
		"/@scope/a": 200, "/star*": 200, "/100%25": 200, "/stars": 403, "/@scope/a%20b/c": 403, "/@scope/caf%C3%A9": 403,
	} {
		if got := h.do("GET", "https://api.test"+path, "").StatusCode; got != want {
			t.Errorf("%s got %d, want %d", path, got, want)
		}
	}
}

func TestTheProxysPasswordIsNotEchoed(t *testing.T) {
	h := newHarness(t, readOnlyPolicy+"  proxy: http://me:hunter2@proxy.test:3128\n", func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Quoted", r.Header.Get("Proxy-Authorization"))
		http.Error(w, r.Header.Get("Proxy-Authorization"), http.StatusServiceUnavailable)
	})
	if got := h.do("TRACE", "http://other.test/", ""); got.StatusCode != http.StatusForbidden {
		t.Errorf("TRACE got %d", got.StatusCode)
	}
	got := h.do("GET", "http://other.test/", "")
	for _, text := range []string{got.body, got.Header.Get("Quoted")} {
		if strings.TrimRight(text, "*=\n") != "Basic " {
			t.Errorf("the error page has %q", text)
		}
	}
}
