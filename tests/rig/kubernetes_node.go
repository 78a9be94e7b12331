package rig

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

func prepareNode() error {
	bridge := &netlink.Bridge{LinkAttrs: netlink.LinkAttrs{Name: "node"}}
	address, err := netlink.ParseAddr(nodeAddress + "/32")
	if err != nil {
		return err
	}
	return errors.Join(
		netlink.LinkAdd(bridge), netlink.AddrAdd(bridge, address), netlink.LinkSetUp(bridge),
		mountDisk("/var/lib/kubelet"),
		makeCgroup(cgroupOf("node")),
		disguiseSysctls(),
	)
}

// disguiseSysctls shows the kubelet the values that it insists on, in the world alone.
func disguiseSysctls() error {
	// A user namespace may mount /proc only while one that hides nothing is in sight.
	const wholeProc = "/run/whole-proc"
	err := errors.Join(os.Mkdir(wholeProc, 0o700), mount("proc", wholeProc, "proc", 0, ""))
	for name, value := range map[string]int{
		"vm/overcommit_memory": 1, "vm/panic_on_oom": 0, "kernel/panic": 10, "kernel/panic_on_oops": 1,
		"kernel/keys/root_maxkeys": 1000000, "kernel/keys/root_maxbytes": 25000000,
	} {
		file := filepath.Join(kubernetesDir, filepath.Base(name))
		err = errors.Join(err, replaceFile(file, fmt.Sprintln(value)), mount(file, "/proc/sys/"+name, "", unix.MS_BIND, ""))
	}
	return err
}
