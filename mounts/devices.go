package mounts

import (
	"fmt"
	"path"
	"slices"
	"strings"

	devices "github.com/opencontainers/cgroups/devices/config"
	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"
)

// Device is a device by its numbers, with the access that the sandbox gets.
type Device struct {
	Block        bool
	Major, Minor int64
	// Access is made of "r", "w" and "m".
	Access string
}

const terminalMajor = 136

// standardDevices are null, zero, full, random, urandom, tty, ptmx and the terminals.
var standardDevices = []Device{
	{Major: 1, Minor: 3}, {Major: 1, Minor: 5}, {Major: 1, Minor: 7}, {Major: 1, Minor: 8}, {Major: 1, Minor: 9},
	{Major: 5, Minor: 0}, {Major: 5, Minor: 2}, {Major: terminalMajor, Minor: devices.Wildcard},
}

// unaskedDevices get a cgroup rule from engines whether or not anyone wants
// them: the host's console, and tun. Those rules are dropped quietly.
var unaskedDevices = []Device{{Major: 5, Minor: 1}, {Major: 10, Minor: 200}}

func deviceOf(fileType uint32, number uint64) Device {
	return Device{Block: fileType == unix.S_IFBLK, Major: int64(unix.Major(number)), Minor: int64(unix.Minor(number))}
}

func (d Device) includes(other Device) bool {
	return d.Block == other.Block && d.Major == other.Major && (d.Minor == other.Minor || d.Minor == devices.Wildcard)
}

func (d Device) isAmong(list []Device) bool {
	return slices.ContainsFunc(list, func(listed Device) bool { return listed.includes(d) })
}

func (p *planner) planDevices() error {
	for _, node := range p.spec.Linux.Devices {
		device := Device{Block: node.Type == "b", Major: node.Major, Minor: node.Minor}
		if node.Type == "p" || device.isAmong(standardDevices) {
			continue
		}
		// "--device /dev/sda:/dev/fuse" must not pass for the device that the policy lists.
		onHost, known := p.host.Nodes[node.Path]
		if known && !onHost.includes(device) {
			return p.Policy.RefuseOutright(fmt.Sprintf("the device %d:%d under the name of the host's %s", node.Major, node.Minor, node.Path))
		}
		if err := p.allowDevice(path.Join("/", node.Path), device); err != nil {
			return err
		}
	}
	for _, rule := range p.callersDeviceRules() {
		if err := p.checkDeviceRule(rule); err != nil {
			return err
		}
	}
	p.note("device cgroup", "limited", "default.dev", "only the standard devices, and those that the policy lists, can be opened")
	return nil
}

func (p *planner) planDeviceBind(bind Bind, source Source) (allowed bool, err error) {
	switch device := deviceOf(source.Type, source.Number); {
	case source.Path == "/dev/null":
		return true, nil
	case device.isAmong(standardDevices):
		// chmod through such a mount would reach the host's own node.
		return matchesAny(p.Policy.Filesystem.Devices, source.Path), nil
	default:
		return true, p.allowDevice(bind.Source, device)
	}
}

func (p *planner) allowDevice(name string, device Device) error {
	if p.Pause || !matchesAny(p.Policy.Filesystem.Devices, name) {
		return p.Policy.RefuseUnlisted("the device "+name, "filesystem.devices")
	}
	device.Access = p.callersAccess(device)
	p.Devices = append(p.Devices, device)
	p.note(name, "kept", "filesystem.devices", "the policy lists it")
	return nil
}

func (p *planner) callersDeviceRules() []specs.LinuxDeviceCgroup {
	if p.spec.Linux.Resources == nil {
		return nil
	}
	return p.spec.Linux.Resources.Devices
}

// callersAccess is what the spec's own rules allow for a device, the last winning.
func (p *planner) callersAccess(device Device) string {
	matches := func(number *int64, want int64) bool { return number == nil || *number == -1 || *number == want }
	var access string
	for _, kind := range "rwm" {
		allowed := false
		for _, rule := range p.callersDeviceRules() {
			sameType := rule.Type == "" || rule.Type == "a" || (rule.Type == "b") == device.Block
			if sameType && matches(rule.Major, device.Major) && matches(rule.Minor, device.Minor) && strings.ContainsRune(rule.Access, kind) {
				allowed = rule.Allow
			}
		}
		if allowed {
			access += string(kind)
		}
	}
	return access
}

// checkDeviceRule refuses a rule that opens up a device which wasn't passed.
func (p *planner) checkDeviceRule(rule specs.LinuxDeviceCgroup) error {
	if !rule.Allow || !strings.ContainsAny(rule.Access, "rw") {
		return nil
	}
	device := Device{Block: rule.Type == "b", Major: devices.Wildcard, Minor: devices.Wildcard}
	if rule.Major != nil {
		device.Major = *rule.Major
	}
	if rule.Minor != nil {
		device.Minor = *rule.Minor
	}
	if device.isAmong(slices.Concat(standardDevices, unaskedDevices)) || slices.ContainsFunc(p.Devices, device.includes) {
		return nil
	}
	return p.Policy.Refuse(
		"the device cgroup rule "+strings.TrimSpace(device.rule().CgroupString()+rule.Access),
		"pass the device itself, and add it to filesystem.devices")
}

func (d Device) rule() *devices.Rule {
	rule := &devices.Rule{Type: devices.CharDevice, Major: d.Major, Minor: d.Minor, Permissions: devices.Permissions(d.Access), Allow: true}
	if d.Block {
		rule.Type = devices.BlockDevice
	}
	return rule
}

// DeviceRules returns the whole of the container's device cgroup.
func (r *Rules) DeviceRules() []*devices.Rule {
	rules := []*devices.Rule{{Type: devices.WildcardDevice, Major: devices.Wildcard, Minor: devices.Wildcard, Permissions: "rwm"}}
	for _, device := range standardDevices {
		device.Access = "rwm"
		rules = append(rules, device.rule())
	}
	for _, device := range r.Devices {
		if device.Access != "" {
			rules = append(rules, device.rule())
		}
	}
	return rules
}

// checkNode refuses a device node in a container that nothing allowed. The
// plan has seen the caller's, so it would be one that a hook added.
func (r *Rules) checkNode(name string, file node) error {
	device := deviceOf(file.kind, file.number)
	if device.isAmong(standardDevices) || device.isAmong(r.Devices) || matchesAny(r.Policy.Filesystem.Devices, name) {
		return nil
	}
	return r.Policy.RefuseUnlisted("the device "+name, "filesystem.devices")
}
