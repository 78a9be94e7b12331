package supervisor

import (
	"io"
	"net/netip"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/agentrun/agentrun/netpolicy/internal/firewall"
	"github.com/agentrun/agentrun/netpolicy/internal/resolve"
	"github.com/agentrun/agentrun/policy"
)

// resolvers returns the policy's name servers, else the engine's, else the host's.
func resolvers(network policy.Network, enginesFile string) resolve.Config {
	engine := readResolvConf(enginesFile)
	chosen := resolve.Config{Servers: network.DNS, Search: engine.Search}
	// Where the gate dials from the container, loopback is the sandbox's own.
	fromHost := network.Uplink == policy.UplinkHost
	if len(chosen.Servers) == 0 {
		chosen.Servers = slices.DeleteFunc(engine.Servers, func(server netip.AddrPort) bool {
			return isLocal(server) && (fromHost || server != firewall.DockerResolver())
		})
	}
	// The second has the servers behind systemd's stub on loopback.
	for _, path := range []string{"/etc/resolv.conf", "/run/systemd/resolve/resolv.conf"} {
		if len(chosen.Servers) == 0 {
			chosen.Servers = slices.DeleteFunc(readResolvConf(path).Servers, func(server netip.AddrPort) bool {
				return isLocal(server) && !fromHost
			})
		}
	}
	return chosen
}

func isLocal(server netip.AddrPort) bool {
	return server.Addr().IsLoopback() || server.Addr().IsUnspecified()
}

// readResolvConf takes a file that can't be read for an empty one, as the C library does.
func readResolvConf(path string) resolve.Config {
	const maxSize = 64 << 10
	file, err := os.OpenFile(path, os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return resolve.Config{}
	}
	defer file.Close()
	content, _ := io.ReadAll(io.NewSectionReader(file, 0, maxSize))
	return resolve.ParseConfig(string(content))
}
