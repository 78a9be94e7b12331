package cli

import (
	"github.com/opencontainers/cgroups"
	"github.com/opencontainers/runc/libcontainer"
	"github.com/opencontainers/runc/libcontainer/intelrdt"
	"github.com/opencontainers/runc/types"
)

// eventStats puts libcontainer's figures into the format that engines read.
func eventStats(from *libcontainer.Stats) *types.Stats {
	cgroup := from.CgroupStats
	if cgroup == nil {
		return nil
	}
	hugePages := map[string]types.Hugetlb{}
	for size, pages := range cgroup.HugetlbStats {
		hugePages[size] = types.Hugetlb{Usage: pages.Usage, Max: pages.MaxUsage, Failcnt: pages.Failcnt}
	}
	return &types.Stats{
		CPU:      cpuStats(cgroup.CpuStats),
		CPUSet:   types.CPUSet(cgroup.CPUSetStats),
		Memory:   memoryStats(cgroup.MemoryStats),
		Pids:     types.Pids{Current: cgroup.PidsStats.Current, Limit: cgroup.PidsStats.Limit},
		Blkio:    blockStats(cgroup.BlkioStats),
		Hugetlb:  hugePages,
		IntelRdt: rdtStats(from.IntelRdtStats),
	}
}

func cpuStats(from cgroups.CpuStats) types.Cpu {
	used := from.CpuUsage
	return types.Cpu{
		Usage: types.CpuUsage{
			Total: used.TotalUsage, Kernel: used.UsageInKernelmode, User: used.UsageInUsermode,
			Percpu: used.PercpuUsage, PercpuKernel: used.PercpuUsageInKernelmode, PercpuUser: used.PercpuUsageInUsermode,
		},
		Throttling: types.Throttling{
			Periods: from.ThrottlingData.Periods, ThrottledPeriods: from.ThrottlingData.ThrottledPeriods,
			ThrottledTime: from.ThrottlingData.ThrottledTime,
		},
		PSI: from.PSI,
	}
}

func memoryStats(from cgroups.MemoryStats) types.Memory {
	entry := func(data cgroups.MemoryData) types.MemoryEntry {
		return types.MemoryEntry{Usage: data.Usage, Max: data.MaxUsage, Limit: data.Limit, Failcnt: data.Failcnt}
	}
	return types.Memory{
		Usage: entry(from.Usage), Swap: entry(from.SwapUsage),
		Kernel: entry(from.KernelUsage), KernelTCP: entry(from.KernelTCPUsage),
		Cache: from.Cache, Raw: from.Stats, PSI: from.PSI,
	}
}

func blockStats(from cgroups.BlkioStats) types.Blkio {
	entries := func(list []cgroups.BlkioStatEntry) (converted []types.BlkioEntry) {
		for _, entry := range list {
			converted = append(converted, types.BlkioEntry(entry))
		}
		return converted
	}
	return types.Blkio{
		IoServiceBytesRecursive: entries(from.IoServiceBytesRecursive),
		IoServicedRecursive:     entries(from.IoServicedRecursive),
		IoQueuedRecursive:       entries(from.IoQueuedRecursive),
		IoServiceTimeRecursive:  entries(from.IoServiceTimeRecursive),
		IoWaitTimeRecursive:     entries(from.IoWaitTimeRecursive),
		IoMergedRecursive:       entries(from.IoMergedRecursive),
		IoTimeRecursive:         entries(from.IoTimeRecursive),
		SectorsRecursive:        entries(from.SectorsRecursive),
		PSI:                     from.PSI,
	}
}

// rdtStats relies on libcontainer leaving empty what the CPU doesn't support.
func rdtStats(from *intelrdt.Stats) types.IntelRdt {
	if from == nil {
		return types.IntelRdt{}
	}
	return types.IntelRdt{
		L3CacheInfo: (*types.L3CacheInfo)(from.L3CacheInfo), L3CacheSchemaRoot: from.L3CacheSchemaRoot, L3CacheSchema: from.L3CacheSchema,
		MemBwInfo: (*types.MemBwInfo)(from.MemBwInfo), MemBwSchemaRoot: from.MemBwSchemaRoot, MemBwSchema: from.MemBwSchema,
		Schemata: from.Schemata, MBMStats: from.MBMStats, CMTStats: from.CMTStats,
	}
}
