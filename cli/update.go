package cli

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strconv"

	"github.com/docker/go-units"
	"github.com/opencontainers/runtime-spec/specs-go"
	"github.com/sirupsen/logrus"
	"github.com/urfave/cli/v2"

	"github.com/agentrun/agentrun/libsandbox"
)

func updateCommand() *cli.Command {
	return &cli.Command{
		Name:      "update",
		Usage:     "change a container's limits, within its policy's ceilings",
		ArgsUsage: "ID",
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "resources", Aliases: []string{"r"}, Usage: "read a spec's linux.resources from `FILE`, or - for stdin, in place of the other flags"},
			&cli.StringFlag{Name: "blkio-weight", Usage: "block I/O weight, from 10 to 1000"},
			&cli.StringFlag{Name: "cpu-period", Usage: "the period for --cpu-quota, in microseconds"},
			&cli.StringFlag{Name: "cpu-quota", Usage: "CPU time allowed in each period, in microseconds"},
			&cli.StringFlag{Name: "cpu-burst", Usage: "unused CPU time that may be saved up, in microseconds"},
			&cli.StringFlag{Name: "cpu-share", Usage: "CPU weight beside other containers"},
			&cli.StringFlag{Name: "cpu-rt-period", Usage: "the period for --cpu-rt-runtime, in microseconds"},
			&cli.StringFlag{Name: "cpu-rt-runtime", Usage: "real-time CPU time allowed in each period, in microseconds"},
			&cli.StringFlag{Name: "cpu-idle", Usage: "1 to run only when the CPU is otherwise idle, or 0"},
			&cli.StringFlag{Name: "cpuset-cpus", Usage: "the CPUs to run on"},
			&cli.StringFlag{Name: "cpuset-mems", Usage: "the memory nodes to use"},
			&cli.StringFlag{Name: "memory", Usage: "memory limit, as in 512M, or -1 for none"},
			&cli.StringFlag{Name: "memory-reservation", Usage: "soft memory limit"},
			&cli.StringFlag{Name: "memory-swap", Usage: "limit on memory and swap together, or -1 for none"},
			&cli.StringFlag{Name: "kernel-memory", Hidden: true},
			&cli.StringFlag{Name: "kernel-memory-tcp", Hidden: true},
			&cli.StringFlag{Name: "pids-limit", Usage: "the most processes and threads, or -1 for no limit"},
			&cli.StringFlag{Name: "l3-cache-schema", Usage: "Intel RDT L3 cache schema"},
			&cli.StringFlag{Name: "mem-bw-schema", Usage: "Intel RDT memory bandwidth schema"},
		},
		Action: onSandbox(func(c *cli.Context, sandbox *libsandbox.Sandbox) error {
			update := libsandbox.Update{L3CacheSchema: c.String("l3-cache-schema"), MemBwSchema: c.String("mem-bw-schema")}
			var err error
			if path := c.String("resources"); path != "" {
				update.Resources, err = readResources(path)
			} else {
				update.Resources, err = resourcesFromFlags(c)
			}
			if err != nil {
				return err
			}
			return sandbox.Update(update)
		}),
	}
}

func readResources(path string) (resources specs.LinuxResources, err error) {
	input := os.Stdin
	if path != "-" {
		if input, err = os.Open(path); err != nil {
			return resources, err
		}
		defer input.Close()
	}
	if err := json.NewDecoder(io.LimitReader(input, 8<<20)).Decode(&resources); err != nil {
		return resources, fmt.Errorf("read resources from %s: %w", input.Name(), err)
	}
	return resources, nil
}

func resourcesFromFlags(c *cli.Context) (specs.LinuxResources, error) {
	if c.IsSet("kernel-memory") || c.IsSet("kernel-memory-tcp") {
		logrus.Warn("kernel memory limits are obsolete, and are ignored")
	}
	var errs []error
	signed := flagParser(c, &errs, func(text string) (int64, error) { return strconv.ParseInt(text, 10, 64) })
	unsigned := flagParser(c, &errs, func(text string) (uint64, error) { return strconv.ParseUint(text, 10, 64) })
	weight := flagParser(c, &errs, func(text string) (uint16, error) {
		value, err := strconv.ParseUint(text, 10, 16)
		return uint16(value), err
	})
	size := flagParser(c, &errs, func(text string) (int64, error) {
		if text == "-1" {
			return -1, nil
		}
		return units.RAMInBytes(text)
	})
	resources := specs.LinuxResources{
		BlockIO: &specs.LinuxBlockIO{Weight: weight("blkio-weight")},
		Pids:    &specs.LinuxPids{Limit: signed("pids-limit")},
		Memory:  &specs.LinuxMemory{Limit: size("memory"), Reservation: size("memory-reservation"), Swap: size("memory-swap")},
		CPU: &specs.LinuxCPU{
			Period: unsigned("cpu-period"), Quota: signed("cpu-quota"), Burst: unsigned("cpu-burst"),
			RealtimePeriod: unsigned("cpu-rt-period"), RealtimeRuntime: signed("cpu-rt-runtime"),
			Shares: unsigned("cpu-share"), Idle: signed("cpu-idle"),
			Cpus: c.String("cpuset-cpus"), Mems: c.String("cpuset-mems"),
		},
	}
	return resources, cmp.Or(errs...)
}

// flagParser returns a function that parses a flag, or gives nil if it is unset.
func flagParser[T any](c *cli.Context, errs *[]error, parse func(string) (T, error)) func(name string) *T {
	return func(name string) *T {
		if c.String(name) == "" {
			return nil
		}
		value, err := parse(c.String(name))
		if err != nil {
			*errs = append(*errs, fmt.Errorf("invalid value for %s: %w", name, err))
		}
		return &value
	}
}
