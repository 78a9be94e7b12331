package bench

import (
	"fmt"
	"net"
	"strconv"
	"strings"
	"testing"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/agentrun/agentrun/tests/rig"
)

// BenchmarkEgress compares a container whose connections go through the gate
// with the same container under `mode: open`.
func BenchmarkEgress(b *testing.B) {
	const echoPort, bulkPort, bulkSize = 7, 19, 1 << 30
	internet := rig.NewInternet(b)
	host := internet.Host(internet.Name("server"))
	host.Echo(echoPort)
	host.TCP(bulkPort, func(conn net.Conn) {
		block := make([]byte, 128<<10)
		for sent := 0; sent < bulkSize; sent += len(block) {
			if _, err := conn.Write(block); err != nil {
				return
			}
		}
	})
	start := func(network string) *rig.Container {
		bundle := rig.NewBundle(b).Bind("/etc/resolv.conf", "/etc/resolv.conf", "ro").Join(specs.NetworkNamespace, internet.Namespace().Path)
		bundle.Spec.Process.Rlimits = nil
		return rig.NewRuntime(b).WithPolicy("version: 1\nnetwork: {" + network + "}").Start(bundle)
	}
	open, gated := start("mode: open"), start(fmt.Sprintf(`allow: ["%s:%d-%d"]`, host.Name, echoPort, bulkPort))
	both := func(port int, args ...string) []contender {
		args = append(append([]string{"probe"}, args...), fmt.Sprintf("%s:%d", host.Name, port))
		measure := func(c *rig.Container) func() float64 {
			return func() float64 { return number(b, c.Exec(args...).OK()) }
		}
		return []contender{{name: "mode: open", measure: measure(open)}, {name: "gate", measure: measure(gated)}}
	}

	gated.Exec("probe", "time-connect", "1", fmt.Sprintf("%s:%d", host.Name, echoPort)).OK()
	gate, supervisor := rig.GateOf(b, gated.State().Pid)
	withinBudget(b, "an idle gate and its supervisor, PSS", "MiB", 20, proportionalMiB(b, gate)+proportionalMiB(b, supervisor))

	row{title: "bulk TCP by name", unit: "MB/s", higherIsBetter: true, target: 0.7, rounds: 25}.compare(b, both(bulkPort, "download")...)

	connections := row{title: "a new connection by name, to its first reply", unit: "ms", rounds: 9}
	times := connections.interleave(both(echoPort, "time-connect", "300")...)
	connections.record(b, times...)
	withinBudget(b, "time that the gate adds to a connection", "ms", 1, times[1].median()-times[0].median())

	row{title: "2,000 connections at once, each used twice", unit: "ms", rounds: 3}.compare(b, both(echoPort, "crowd", "2000")...)
}

// withinBudget reports a figure whose target is a fixed amount, not a ratio to a peer.
func withinBudget(b *testing.B, title, unit string, budget, measured float64) {
	row{title: title, unit: unit, target: 1, budget: true}.record(b, series{name: "budget", samples: []float64{budget}}, series{name: "gate", samples: []float64{measured}})
}

func proportionalMiB(b *testing.B, pid int) float64 {
	_, rest, _ := strings.Cut(rig.ReadFile(b, fmt.Sprintf("/proc/%d/smaps_rollup", pid)), "\nPss:")
	return number(b, strings.Fields(rest)[0]) / 1024
}

func number(b *testing.B, text string) float64 {
	value, err := strconv.ParseFloat(text, 64)
	rig.Must(b, err)
	return value
}
