package rig

import (
	"crypto/tls"
	"io"
	"log"
	"net"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"testing"
)

// Host is a test host. Its servers listen on both of its addresses until the
// test ends, and remember what reached them.
type Host struct {
	Name, IPv4, IPv6 string

	t  testing.TB
	ca *authority

	mu   sync.Mutex
	seen []string
}

// Seen returns what has reached the host and begins with prefix. The forms are:
//
//	tcp ADDRESS:PORT         a connection, by the host's own address
//	udp ADDRESS:PORT DATA    a packet
//	tls NAME                 a ClientHello, by its server name
//	http METHOD HOST/PATH    a request
func (h *Host) Seen(prefix string) []string {
	h.mu.Lock()
	defer h.mu.Unlock()
	var found []string
	for _, sighting := range h.seen {
		if strings.HasPrefix(sighting, prefix) {
			found = append(found, sighting)
		}
	}
	return found
}

func (h *Host) saw(words ...string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.seen = append(h.seen, strings.Join(words, " "))
}

func (h *Host) addresses(port int) []string {
	return []string{net.JoinHostPort(h.IPv4, strconv.Itoa(port)), net.JoinHostPort(h.IPv6, strconv.Itoa(port))}
}

type watchedListener struct {
	net.Listener
	host *Host
}

func (l watchedListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err == nil {
		l.host.saw("tcp", conn.LocalAddr().String())
	}
	return conn, err
}

func (h *Host) listen(port int, serve func(net.Listener) error) {
	h.t.Helper()
	for _, address := range h.addresses(port) {
		listener, err := net.Listen("tcp", address)
		Must(h.t, err)
		h.t.Cleanup(func() { listener.Close() })
		go serve(watchedListener{listener, h}) //nolint:errcheck // It serves until it is closed.
	}
}

// TCP calls serve for each connection to a port, then closes the connection.
func (h *Host) TCP(port int, serve func(net.Conn)) {
	h.t.Helper()
	h.listen(port, func(listener net.Listener) error {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return err
			}
			go func() {
				defer conn.Close()
				serve(conn)
			}()
		}
	})
}

// Echo sends back whatever reaches a port, by TCP or UDP.
func (h *Host) Echo(port int) {
	h.t.Helper()
	// Hiding the connection's type avoids splice, and its pipe per connection.
	h.TCP(port, func(conn net.Conn) { _, _ = io.Copy(struct{ io.Writer }{conn}, struct{ io.Reader }{conn}) })
	for _, address := range h.addresses(port) {
		conn, err := net.ListenPacket("udp", address)
		Must(h.t, err)
		h.t.Cleanup(func() { conn.Close() })
		go func() {
			packet := make([]byte, 4096)
			for {
				n, from, err := conn.ReadFrom(packet)
				if err != nil {
					return
				}
				h.saw("udp", address, string(packet[:n]))
				_, _ = conn.WriteTo(packet[:n], from) // The client sees any failure.
			}
		}()
	}
}

// HTTP serves plain HTTP on a port.
func (h *Host) HTTP(port int, handler http.Handler) {
	h.t.Helper()
	h.listen(port, h.webServer(handler).Serve)
}

// HTTPS serves HTTP/1.1 and HTTP/2 over TLS on a port. Like a shared front
// end, it serves any name that a client asks for.
func (h *Host) HTTPS(port int, handler http.Handler) {
	h.t.Helper()
	certificate, err := h.ca.issue(h.Name)
	Must(h.t, err)
	h.listen(port, func(listener net.Listener) error {
		server := h.webServer(handler)
		server.TLSConfig = &tls.Config{GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
			h.saw("tls", hello.ServerName)
			return &certificate, nil
		}}
		defer server.Close()
		return server.ServeTLS(listener, "", "")
	})
}

func (h *Host) webServer(handler http.Handler) *http.Server {
	return &http.Server{
		ErrorLog: log.New(io.Discard, "", 0),
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			h.saw("http", r.Method, r.Host+r.URL.EscapedPath())
			handler.ServeHTTP(w, r)
		}),
	}
}
