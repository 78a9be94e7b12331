package rig

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// Internet is one test's share of the world's test hosts. They live on the
// world's loopback, in 198.51.100.0/24 and 2001:db8:1::/64, and the name server
// at DNSAddress knows them. Docker's containers reach them, as does a bundle
// with `uplink: host` or in a Namespace.
type Internet struct {
	// Domain is this test's own, as in "n7.test".
	Domain string
	// CAFile is the PEM certificate of the authority that signs every host's.
	CAFile string

	t     testing.TB
	names *nameServer
	ca    *authority
}

var domains atomic.Int64

var (
	worldNames     = sync.OnceValues(startNameServer)
	worldAuthority = sync.OnceValues(newAuthority)
)

// NewInternet starts the name server if it isn't up.
func NewInternet(t testing.TB) *Internet {
	t.Helper()
	Require(t)
	names, err := worldNames()
	Must(t, err)
	ca, err := worldAuthority()
	Must(t, err)
	return &Internet{Domain: fmt.Sprintf("n%d.test", domains.Add(1)), CAFile: ca.file, t: t, names: names, ca: ca}
}

// Name returns a name in the test's own domain. Parallel tests share the name
// server, so only one at a time can have a fixed name such as "pypi.org".
func (i *Internet) Name(label string) string { return label + "." + i.Domain }

// Host makes a host with a full name and addresses of its own. It serves nothing yet.
func (i *Internet) Host(name string) *Host {
	i.t.Helper()
	n := hostNumbers.take(i.t)
	h := &Host{
		Name: name, IPv4: fmt.Sprintf("198.51.100.%d", n), IPv6: fmt.Sprintf("2001:db8:1::%d", n),
		t: i.t, ca: i.ca,
	}
	Must(i.t, errors.Join(addLoopbackAddress(h.IPv4), addLoopbackAddress(h.IPv6)))
	i.SetRecords(name, "A "+h.IPv4, "AAAA "+h.IPv6)
	return h
}

// Serve makes a host that answers HTTP on port 80 and HTTPS on port 443.
func (i *Internet) Serve(name string, handler http.Handler) *Host {
	i.t.Helper()
	h := i.Host(name)
	h.HTTP(80, handler)
	h.HTTPS(443, handler)
	return h
}

// Text is a handler that answers every request with the same body.
func Text(body string) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, body) })
}

// numberPool lends each number from first to last to one test at a time.
type numberPool struct {
	mu          sync.Mutex
	first, last int
	next        int
	lent        [256]bool
}

var hostNumbers = numberPool{first: 1, last: 254}

func (p *numberPool) take(t testing.TB) int {
	t.Helper()
	p.mu.Lock()
	defer p.mu.Unlock()
	size := p.last - p.first + 1
	for range size {
		n := p.first + p.next%size
		p.next++
		if !p.lent[n] {
			p.lent[n] = true
			t.Cleanup(func() {
				p.mu.Lock()
				defer p.mu.Unlock()
				p.lent[n] = false
			})
			return n
		}
	}
	t.Fatal("the test hosts have used every address")
	return 0
}

func addLoopbackAddress(address string) error {
	loopback, err := netlink.LinkByName("lo")
	if err != nil {
		return err
	}
	return netlink.AddrReplace(loopback, &netlink.Addr{IPNet: singleAddress(address), Flags: unix.IFA_F_NODAD})
}

func singleAddress(text string) *net.IPNet {
	address := netip.MustParseAddr(text)
	return &net.IPNet{IP: address.AsSlice(), Mask: net.CIDRMask(address.BitLen(), address.BitLen())}
}
