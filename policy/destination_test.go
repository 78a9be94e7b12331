package policy

import (
	"strings"
	"testing"
)

func TestDestinationsHaveOneSpelling(t *testing.T) {
	for typed, want := range map[string]string{
		"Example.COM.":             "example.com",
		"tcp://db:5432":            "db:5432",
		"*.Bücher.example:80-81":   "*.xn--bcher-kva.example:80-81",
		"ｅｘａｍｐｌｅ。com":              "example.com",
		"faß.example":              "xn--fa-hia.example",
		"_srv.r3--a.example":       "_srv.r3--a.example",
		"192.0.2.1/32":             "192.0.2.1",
		"192.0.2.0/24:8000-8100":   "192.0.2.0/24:8000-8100",
		"UDP://192.0.2.1:123":      "udp://192.0.2.1:123",
		"::ffff:192.0.2.1":         "192.0.2.1",
		"::ffff:192.0.2.0/120":     "192.0.2.0/24",
		"2001:DB8:0::1":            "2001:db8::1",
		"[2001:db8::1]":            "2001:db8::1",
		"[2001:db8::1]:443":        "[2001:db8::1]:443",
		"2001:db8::/32:443":        "[2001:db8::/32]:443",
		"udp://[2001:db8::]/32:53": "udp://[2001:db8::/32]:53",
	} {
		d, err := ParseDestination(typed)
		must(t, err)
		wantEqual(t, d.String(), want)
		again, err := ParseDestination(want)
		must(t, err)
		wantEqual(t, again, d)
	}
}

func TestWhatIsNoDestinationIsExplained(t *testing.T) {
	for typed, want := range map[string]string{
		"":                            "empty label",
		"https://example.com":         `write "example.com"`,
		"http://example.com:8080/":    `write "example.com:8080"`,
		"example.com/simple/":         `{host: example.com, paths: ["/simple/**"]}`,
		"ssh://git@example.com/a.git": `write "example.com:22"`,
		"https://192.0.2.1/x":         `write "192.0.2.1"`,
		"*":                           "network.mode",
		"a.*.example":                 "misplaced wildcard",
		".example.com":                `"*.example.com"`,
		"udp://example.com:53":        "by address",
		"example.com:0":               "not a port",
		"example.com:65536":           "not a port",
		"example.com:90-80":           "not a port",
		"example.com:":                "not a port",
		"192.0.2.5/24":                "192.0.2.0/24 for the network or 192.0.2.5 for the one address",
		"192.0.2.0/33":                "from 0 to 32",
		"192.0.2.256":                 "not an IP address",
		"192.0.02.1":                  "not an IP address",
		"0xc0000201":                  "ends in a number",
		"fe80::1%eth0":                "zone",
		"a b.example":                 `contains ' '`,
		"a..example":                  "empty label",
		"a.example..":                 "empty label",
		"a\uff0fb.example":            "not a host name",
		strings.Repeat("a", 64):       "longer than 63",
		strings.Repeat("a.", 128):     "too long",
	} {
		t.Run(want, func(t *testing.T) {
			_, err := ParseDestination(typed)
			wantError(t, err, want)
		})
	}
}

func TestPortsDependOnTheEntryAndTheList(t *testing.T) {
	every := []PortRange{{1, 65535}}
	for typed, want := range map[string][2][]PortRange{
		"example.com":    {{{80, 80}, {443, 443}}, every},
		"example.com:22": {{{22, 22}}, {{22, 22}}},
		"192.0.2.1":      {every, every},
	} {
		d, err := ParseDestination(typed)
		must(t, err)
		wantEqual(t, [2][]PortRange{d.AllowedPorts(), d.DeniedPorts()}, want)
	}
}

func FuzzParseDestination(f *testing.F) {
	for _, seed := range []string{"*.Bücher.example.:80-81", "udp://[2001:db8::/32]:53", "::ffff:192.0.2.0/120", "https://a/b"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, typed string) {
		d, err := ParseDestination(typed)
		if err != nil {
			return
		}
		if (d.Host == "") == !d.Prefix.IsValid() {
			t.Fatalf("%q gave %#v", typed, d)
		}
		again, err := ParseDestination(d.String())
		must(t, err)
		wantEqual(t, again, d)
	})
}
