// Package netpolicy decides what leaves a sandbox.
//
// An nftables table in the container's network namespace decides by address.
// When a policy names hosts, the table also sends DNS and those hosts'
// connections to a gate, which is a confined process with a supervisor beside it.
// Containers that share a namespace share the table and the gate.
package netpolicy

import (
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/agentrun/agentrun/internal/reexec"
	"github.com/agentrun/agentrun/netpolicy/internal/firewall"
	"github.com/agentrun/agentrun/netpolicy/internal/gate"
	"github.com/agentrun/agentrun/netpolicy/internal/inspect"
	"github.com/agentrun/agentrun/netpolicy/internal/match"
	"github.com/agentrun/agentrun/netpolicy/internal/netns"
	"github.com/agentrun/agentrun/netpolicy/internal/supervisor"
	"github.com/agentrun/agentrun/policy"
)

// Roles returns the helper processes that this package starts from the running
// binary, whose main function must dispatch to them.
func Roles() map[reexec.Role]func() error {
	return map[reexec.Role]func() error{supervisor.Role: supervisor.Run, gate.Role: gate.Run, netns.EnvoyRole: netns.RunEnvoy}
}

func isOpen(p *policy.Policy) bool { return p.Network.Mode == policy.NetworkOpen }

// NeedsGate reports whether the kernel alone can't enforce a policy.
func NeedsGate(p *policy.Policy) bool {
	network := p.Network
	throughGate := func(d policy.Destination) bool { return d.Host != "" || firewall.Relayed(network) }
	return !isOpen(p) && (network.Mode == policy.NetworkLearn || len(p.Inference) > 0 || slices.ContainsFunc(network.Allow, throughGate))
}

// Check refuses a network section that can't be enforced as it stands.
func Check(p *policy.Policy) error {
	network := p.Network
	if isOpen(p) {
		return nil
	}
	if i := slices.IndexFunc(network.Allow, func(d policy.Destination) bool { return d.UDP }); i >= 0 && firewall.Relayed(network) {
		return p.Refuse(network.Allow[i].String(), "only TCP is carried by network.proxy and uplink: host, so remove one of them")
	}
	if network.Uplink == policy.UplinkHost {
		return nil
	}
	const remedy = "from the container that address is the sandbox's own, so use another, or network.uplink: host"
	isLocal := func(address netip.Addr) bool { return address.IsLoopback() || address.IsUnspecified() }
	for _, server := range network.DNS {
		if isLocal(server.Addr()) && server != firewall.DockerResolver() {
			return p.Refuse("the name server "+server.String(), remedy)
		}
	}
	if proxy, err := url.Parse(network.Proxy); err == nil {
		if address, _ := netip.ParseAddr(proxy.Hostname()); isLocal(address) || strings.EqualFold(proxy.Hostname(), "localhost") {
			return p.Refuse("the proxy "+proxy.Host, remedy)
		}
	}
	return nil
}

// Changes says what a policy does to a container's network.
func Changes(p *policy.Policy) []policy.Change {
	network := p.Network
	switch network.Mode {
	case policy.NetworkOpen:
		return []policy.Change{{Subject: "egress", Action: "open", Rule: "network.mode", Reason: "the policy leaves the network as the caller made it"}}
	case policy.NetworkLearn:
		return append(entryChanges(p), policy.Change{
			Subject: "other egress", Action: "recorded", Rule: "network.mode",
			Reason: "public destinations are allowed, so that `policy suggest` can list them",
		})
	}
	return append(entryChanges(p), policy.Change{
		Subject: "egress", Action: "closed", Rule: match.RuleDefault,
		Reason: "data could leave, and instructions arrive, by any connection or DNS query; loopback and replies still work",
	})
}

func entryChanges(p *policy.Policy) (changes []policy.Change) {
	add := func(entries []policy.Destination, action, rule string) {
		for _, d := range entries {
			change := policy.Change{Subject: d.String(), Action: action, Rule: rule, Reason: "the policy lists it"}
			if d.HasHTTPRules() {
				change.Subject = strings.Join(slices.Concat([]string{d.String()}, d.Methods, d.Paths), " ")
			}
			if d.Preset != "" {
				change.Reason = "it is in the preset " + d.Preset
			}
			changes = append(changes, change)
		}
	}
	add(p.Network.Allow, "allowed", "network.allow")
	add(inspect.Implied(p), "allowed", "inference")
	add(p.Network.Deny, "denied", "network.deny")
	return changes
}
