package resolve

import (
	"net/netip"
	"strings"

	"github.com/agentrun/agentrun/policy"
)

// Config is what the gate needs of a resolv.conf.
type Config struct {
	Servers []netip.AddrPort
	Search  []string
}

// ParseConfig reads a resolv.conf, and skips what it doesn't understand.
func ParseConfig(content string) Config {
	var config Config
	for line := range strings.Lines(content) {
		words := strings.Fields(line)
		if len(words) < 2 {
			continue
		}
		switch words[0] {
		case "nameserver":
			if address, err := netip.ParseAddr(words[1]); err == nil && address.Zone() == "" {
				config.Servers = append(config.Servers, netip.AddrPortFrom(address.Unmap(), 53))
			}
		case "search", "domain":
			config.Search = nil
			for _, word := range words[1:] {
				if domain, err := policy.CanonicalHost(word); err == nil {
					config.Search = append(config.Search, domain)
				}
			}
		}
	}
	return config
}
