package rig

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

var linkNumbers = numberPool{first: 129, last: 254}

// Link is a network namespace's connection to the test hosts.
type Link struct {
	// Path is the namespace's, for Bundle.Join.
	Path string
	// IPv4 and IPv6 are the namespace's own addresses, which the world can reach.
	IPv4, IPv6 string
}

// Namespace makes a connected network namespace, as a CNI plugin would. It
// goes when the test ends.
func (i *Internet) Namespace() Link {
	i.t.Helper()
	Require(i.t, "unshare")
	path := filepath.Join(TempDir(i.t), "net")
	Must(i.t, os.WriteFile(path, nil, 0o644))
	Do(i.t, "unshare", "--net="+path, "true").OK()
	i.t.Cleanup(func() { Must(i.t, unmountBelow(filepath.Dir(path))) })
	return i.Connect(path)
}

// Connect gives the network namespace at a path, such as /proc/PID/ns/net, an
// interface with addresses in 192.0.2.128/25 and 2001:db8:2::/64, and default routes.
func (i *Internet) Connect(path string) Link {
	i.t.Helper()
	Require(i.t, "ip", "nsenter")
	n := linkNumbers.take(i.t)
	link := Link{Path: path, IPv4: fmt.Sprintf("192.0.2.%d", n), IPv6: fmt.Sprintf("2001:db8:2::%d", n)}
	outside := fmt.Sprintf("link%d", n)
	batch := func(commands ...string) string {
		return WriteFile(i.t, filepath.Join(TempDir(i.t), "batch"), strings.Join(commands, "\n")+"\n")
	}
	Do(i.t, "ip", "-batch", batch(
		"link add "+outside+" type veth peer name eth0 netns "+path,
		"address add fe80::1/64 nodad dev "+outside,
		"link set "+outside+" up",
		"route add "+link.IPv4+" dev "+outside,
		"route add "+link.IPv6+" dev "+outside,
	)).OK()
	// It has gone already if the namespace has.
	i.t.Cleanup(func() { Do(i.t, "ip", "link", "delete", outside) })
	Do(i.t, "nsenter", "--net="+path, "ip", "-batch", batch(
		"link set lo up",
		"address add "+link.IPv4+"/32 dev eth0",
		"address add "+link.IPv6+"/128 nodad dev eth0",
		"address add fe80::2/64 nodad dev eth0",
		"link set eth0 up",
		"route add default via "+DNSAddress+" dev eth0 onlink",
		"route add default via fe80::1 dev eth0",
	)).OK()
	return link
}
