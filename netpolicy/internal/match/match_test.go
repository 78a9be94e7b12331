package match

import (
	"math/rand/v2"
	"net/netip"
	"strings"
	"testing"

	"github.com/agentrun/agentrun/policy"
)

func entries(t *testing.T, list string) (all []policy.Destination) {
	t.Helper()
	for text := range strings.FieldsSeq(list) {
		d, err := policy.ParseDestination(text)
		if err != nil {
			t.Fatal(err)
		}
		all = append(all, d)
	}
	return all
}

func rules(t *testing.T, mode policy.NetworkMode, allow, deny string) *Rules {
	t.Helper()
	return New(policy.Network{Mode: mode, Allow: entries(t, allow), Deny: entries(t, deny)})
}

func TestNamesMatchWholeLabelsAndTheirPorts(t *testing.T) {
	r := rules(t, policy.NetworkEnforce, "example.com *.example.org db.internal:5432 range.test:8000-8100", "ads.example.org *.cdn.example.org:80")
	for _, c := range []struct {
		host string
		port uint16
		want bool
	}{
		{"example.com", 80, true}, {"example.com", 443, true}, {"example.com", 22, false},
		{"www.example.com", 443, false}, {"notexample.com", 443, false}, {"example.com.evil.test", 443, false},
		{"a.example.org", 443, true}, {"a.b.c.example.org", 443, true}, {"example.org", 443, false}, {"notexample.org", 443, false},
		{"db.internal", 5432, true}, {"db.internal", 443, false},
		{"range.test", 7999, false}, {"range.test", 8000, true}, {"range.test", 8100, true}, {"range.test", 8101, false},
		{"ads.example.org", 443, false}, {"x.cdn.example.org", 80, false}, {"x.cdn.example.org", 443, true},
		{"", 443, false},
	} {
		if got := r.Name(c.host, c.port); got.Allowed != c.want {
			t.Errorf("%s:%d: got %+v", c.host, c.port, got)
		}
	}
}

func TestANameReachesOnlyTheAddressesThatItsKindOfRuleMay(t *testing.T) {
	enforcing := rules(t, policy.NetworkEnforce, "exact.test *.wild.test", "")
	learning := rules(t, policy.NetworkLearn, "", "")
	for want, addresses := range map[scope]string{
		public:  "192.0.2.1 198.51.100.1 203.0.113.1 2001:db8::1 172.32.0.1 100.128.0.1 ::ffff:192.0.2.1 64:ff9b::c000:201",
		private: "10.0.0.1 172.31.255.255 192.168.0.1 100.64.0.1 fd00::1 fc00::1 ::ffff:10.0.0.1 64:ff9b::a00:1",
		special: "127.0.0.1 127.255.0.1 ::1 169.254.169.254 fe80::1 fe80::1%eth0 224.0.0.1 ff02::1 0.0.0.0 0.1.2.3 :: 255.255.255.255 " +
			"::ffff:127.0.0.1 ::ffff:169.254.169.254 64:ff9b::a9fe:a9fe ::7f00:1 198.18.192.1",
	} {
		for text := range strings.FieldsSeq(addresses) {
			to := netip.AddrPortFrom(netip.MustParseAddr(text), 443)
			for kind, wrong := range map[string]bool{
				"an exact name":  enforcing.Resolved("exact.test", nil, to).Allowed != (want != special),
				"a wildcard":     enforcing.Resolved("a.wild.test", nil, to).Allowed != (want == public),
				"a learned name": learning.Resolved("any.test", nil, to).Allowed != (want == public),
				"no name":        enforcing.Address(to, false).Allowed,
			} {
				if wrong {
					t.Errorf("%s is misjudged for %s", text, kind)
				}
			}
		}
	}
}

func TestAddressRulesApplyToWhatANameResolvesTo(t *testing.T) {
	r := rules(t, policy.NetworkEnforce, "*.wild.test 10.1.0.0/16:443 udp://10.2.0.0/16", "10.1.2.3 192.0.2.0/24 tracker.test")
	for to, want := range map[string]bool{
		"10.1.0.1:443": true, "10.1.0.1:80": false, "10.2.0.1:443": false, "10.1.2.3:443": false,
		"192.0.2.1:443": false, "[::ffff:192.0.2.1]:443": false, "[64:ff9b::c000:201]:443": false,
	} {
		if got := r.Resolved("a.wild.test", nil, netip.MustParseAddrPort(to)); got.Allowed != want {
			t.Errorf("%s: got %+v", to, got)
		}
	}
	to := netip.MustParseAddrPort("198.51.100.1:443")
	if !r.Resolved("a.wild.test", []string{"cdn.test"}, to).Allowed || r.Resolved("a.wild.test", []string{"cdn.test", "tracker.test"}, to).Allowed {
		t.Error("an alias must matter only if it is denied")
	}
}

func TestADenialOfSomeRequestsLeavesTheConnectionAllowed(t *testing.T) {
	r := New(policy.Network{Allow: entries(t, "api.test"), Deny: []policy.Destination{{Host: "api.test", Methods: []string{"POST"}}}})
	if got := r.Name("api.test", 443); !got.Allowed {
		t.Errorf("got %+v", got)
	}
}

func TestANameIsLookedUpExactlyIfSomePortIsAllowed(t *testing.T) {
	random := rand.New(rand.NewPCG(4, 4))
	ranges := func() (all []policy.Destination) {
		for range random.IntN(4) {
			first := uint16(1 + random.IntN(8))
			all = append(all, policy.Destination{Host: "a.test", Ports: policy.PortRange{First: first, Last: first + uint16(random.IntN(6))}})
		}
		return all
	}
	for range 2000 {
		network := policy.Network{Allow: ranges(), Deny: ranges()}
		r, want := New(network), false
		for port := range uint16(16) {
			want = want || r.Name("a.test", port).Allowed
		}
		if got := r.Lookup("a.test"); got.Allowed != want {
			t.Fatalf("%+v: got %+v", network, got)
		}
	}
	if got := rules(t, policy.NetworkLearn, "", "a.test").Lookup("a.test"); got.Allowed {
		t.Errorf("learning overrode a denial: %+v", got)
	}
}
