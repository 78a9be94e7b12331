package sniff

import (
	"bufio"
	"bytes"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"

	"golang.org/x/crypto/cryptobyte"
)

// recording is a connection that reads fixed bytes and keeps what is written.
type recording struct {
	net.Conn
	input   io.Reader
	written []byte
}

func (r *recording) Read(p []byte) (int, error) { return r.input.Read(p) }

func (r *recording) Write(p []byte) (int, error) {
	r.written = append(r.written, p...)
	return len(p), nil
}

func realHello(serverName string) []byte {
	conn := &recording{input: strings.NewReader("")}
	_ = tls.Client(conn, &tls.Config{ServerName: serverName, InsecureSkipVerify: true}).Handshake()
	return conn.written
}

func records(message []byte, size int) (all []byte) {
	for part := range slices.Chunk(message, size) {
		all = append(append(all, recordHandshake, 3, 1, byte(len(part)>>8), byte(len(part))), part...)
	}
	return all
}

// helloNaming returns a ClientHello with a server name extension for each list of names.
func helloNaming(extensions ...[]string) []byte {
	var b cryptobyte.Builder
	b.AddUint8(messageClientHello)
	b.AddUint24LengthPrefixed(func(b *cryptobyte.Builder) {
		b.AddBytes(make([]byte, 2+32+1+2+1))
		b.AddUint16LengthPrefixed(func(b *cryptobyte.Builder) {
			for _, names := range extensions {
				var list []byte
				for _, name := range names {
					list = append(append(list, nameTypeHost, 0, byte(len(name))), name...)
				}
				b.AddBytes(append([]byte{0, extensionServerName, 0, byte(len(list) + 2), 0, byte(len(list))}, list...))
			}
		})
	})
	return records(b.BytesOrPanic(), 1<<14)
}

func TestAClientHelloIsFoundHoweverItIsSplit(t *testing.T) {
	message := realHello("api.example")[recordHeaderSize:]
	for _, size := range []int{1, 3, 100, len(message)} {
		opening := records(message, size)
		if kind, name := Classify(opening); kind != TLS || name != "api.example" {
			t.Errorf("in records of %d: got %v, %q", size, kind, name)
		}
		for end := 0; end < len(opening); end += 1 + end/50 {
			if kind, _ := Classify(opening[:end]); kind != PartialTLS && (kind != Undecided || end > recordHeaderSize) {
				t.Fatalf("in records of %d, the first %d bytes are %v", size, end, kind)
			}
		}
	}
}

func openings() map[string]Kind {
	hello := string(helloNaming([]string{"a.test"}))
	return map[string]Kind{
		hello:                  TLS,
		string(realHello("")):  TLS,
		"\x16\x00" + hello[2:]: TLS,

		string(helloNaming([]string{"a.test", "b.test"})):               BadTLS,
		string(helloNaming([]string{"a.test"}, []string{"b.test"})):     BadTLS,
		string(helloNaming([]string{""}, []string{"b.test"})):           BadTLS,
		"\x15\x03\x01\x00\x02\x01\x5a" + hello:                          BadTLS,
		"\x16\x03\x01\x00\x00" + hello:                                  BadTLS,
		string(records([]byte(hello[5:]+hello[5:]), 1<<14)):             BadTLS,
		"\x16\x03\x01\xff\xff\x01" + strings.Repeat("\xff", MaxOpening): BadTLS,

		"GET / HTTP/1.1\r\n":                     HTTP,
		"\r\n\r\n  get\t/\thttp/1.1":             HTTP,
		"PRI * HTTP/2.0\r\n":                     HTTP,
		"CONNECT b.test:443 HTTP/1.1\r\n":        HTTP,
		"GET /\r\n":                              HTTP,
		"POST http://b.test/\r\n":                HTTP,
		"SSH-2.0-x / HTTP/1.1\r\n":               HTTP,
		"PUT " + strings.Repeat("x", MaxOpening): HTTP,

		"SSH-2.0-OpenSSH_9.2p1 Debian-2\r\n": SSH,

		"\x00\x00\x00\x08\x04\xd2\x16\x2f":       Opaque, // PostgreSQL
		"\x16\x01\x00\x00\x07\x00\x00\x00":       Opaque, // MongoDB, in a message of 278 bytes
		"*1\r\n$4\r\nPING\r\n":                   Opaque,
		"GET key\r\n":                            Opaque,
		"EHLO client\r\n":                        Opaque,
		`{"json": true}`:                         Opaque,
		"OPTIONS rtsp://camera/ RTSP/1.0\r\n":    Opaque,
		"0032git-upload-pack /a.git\x00host=b\n": Opaque,

		"": Undecided, "\r\n": Undecided, "ruok": Undecided, "POST /path HTT": Undecided, "\x16\x03": Undecided,
	}
}

func TestOpeningsAreClassified(t *testing.T) {
	for opening, want := range openings() {
		if got, _ := Classify([]byte(opening)); got != want {
			t.Errorf("%.60q is %v, want %v", opening, got, want)
		}
	}
}

// nameSeenByServer returns the server name that crypto/tls finds, if it finds a ClientHello.
func nameSeenByServer(opening []byte) (name string, found bool) {
	_ = tls.Server(&recording{input: bytes.NewReader(opening)}, &tls.Config{
		GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
			name, found = hello.ServerName, true
			return nil, errors.New("enough")
		},
	}).Handshake()
	return name, found
}

// FuzzClassify checks that what the gate would pass on never shows real servers
// a name that the gate didn't see.
func FuzzClassify(f *testing.F) {
	for opening := range openings() {
		if len(opening) < MaxOpening {
			f.Add([]byte(opening))
		}
	}
	f.Add([]byte("GET / HTTP/1.1\r\nHost: b.test\r\n\r\n"))
	f.Fuzz(func(t *testing.T, opening []byte) {
		kind, name := Classify(opening)
		if kind == HTTP || kind == BadTLS || kind == PartialTLS {
			return
		}
		if seen, found := nameSeenByServer(opening); found && (kind != TLS || seen != name) {
			t.Errorf("the gate sees %v %q, and a TLS server %q", kind, name, seen)
		}
		if request, err := http.ReadRequest(bufio.NewReader(bytes.NewReader(opening))); err == nil {
			t.Errorf("the gate sees %v, and an HTTP server a request for %q", kind, request.Host)
		}
	})
}
