package rig

import "fmt"

// OnlyFirst is what a HostPair's script prints where only the first host is allowed.
const OnlyFirst = "first\ndenied\ndenied"

// HostPair is two web servers, for trying an allowlist that names one.
type HostPair struct {
	First, Second *Host
	// Script fetches from the first by name, then from the second by name and
	// by address. It prints "first", "second" or "denied" for each.
	Script string

	internet *Internet
}

// Pair makes the two hosts.
func (i *Internet) Pair() *HostPair {
	i.t.Helper()
	first, second := i.Serve(i.Name("first"), Text("first\n")), i.Serve(i.Name("second"), Text("second\n"))
	script := fmt.Sprintf("for host in %s %s %s; do wget -qO- http://$host 2>/dev/null || echo denied; done", first.Name, second.Name, second.IPv4)
	return &HostPair{First: first, Second: second, Script: script, internet: i}
}

// CheckSecondUnreached fails the test if a packet has reached the second host, or its name the name server.
func (p *HostPair) CheckSecondUnreached() {
	p.internet.t.Helper()
	if seen := append(p.Second.Seen(""), p.internet.Queries(p.Second.Name)...); len(seen) > 0 {
		p.internet.t.Errorf("these got out: %q", seen)
	}
}
