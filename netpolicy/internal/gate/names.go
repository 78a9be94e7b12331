package gate

import (
	"container/list"
	"encoding/binary"
	"hash/fnv"
	"net/netip"
	"sync"

	"github.com/agentrun/agentrun/netpolicy/internal/match"
)

const (
	// slots is the number of addresses in the smaller synthetic range.
	slots    = 1 << 14
	maxNames = slots / 2
)

// nameTable gives each name a synthetic address of each family, so that the
// address a client connects to tells the name. The address comes from a hash, so
// a later gate nearly always gives the same one.
type nameTable struct {
	mu     sync.Mutex
	byName map[string]*list.Element
	bySlot map[uint16]*list.Element
	// byUse holds each [namedSlot], the least recently used first.
	byUse list.List
}

type namedSlot struct {
	name string
	slot uint16
}

func newNameTable() *nameTable {
	return &nameTable{byName: map[string]*list.Element{}, bySlot: map[uint16]*list.Element{}}
}

func (t *nameTable) slotOf(name string) uint16 {
	t.mu.Lock()
	defer t.mu.Unlock()
	if known := t.byName[name]; known != nil {
		t.byUse.MoveToBack(known)
		return known.Value.(namedSlot).slot
	}
	if t.byUse.Len() == maxNames {
		oldest := t.byUse.Remove(t.byUse.Front()).(namedSlot)
		delete(t.byName, oldest.name)
		delete(t.bySlot, oldest.slot)
	}
	hash := fnv.New32a()
	hash.Write([]byte(name))
	slot := uint16(hash.Sum32() % slots)
	for t.bySlot[slot] != nil {
		slot = (slot + 1) % slots
	}
	added := t.byUse.PushBack(namedSlot{name, slot})
	t.byName[name], t.bySlot[slot] = added, added
	return slot
}

// addresses returns a name's synthetic addresses.
func (t *nameTable) addresses(name string) (v4, v6 netip.Addr) {
	slot := t.slotOf(name)
	within := func(prefix netip.Prefix) netip.Addr {
		bytes := prefix.Addr().AsSlice()
		tail := bytes[len(bytes)-2:]
		binary.BigEndian.PutUint16(tail, binary.BigEndian.Uint16(tail)|slot)
		address, _ := netip.AddrFromSlice(bytes)
		return address
	}
	range4, range6 := match.Synthetic()
	return within(range4), within(range6)
}

// nameOf returns the name that was given a synthetic address, if any was.
func (t *nameTable) nameOf(address netip.Addr) (string, bool) {
	bytes := address.As16()
	t.mu.Lock()
	defer t.mu.Unlock()
	known := t.bySlot[binary.BigEndian.Uint16(bytes[14:])%slots]
	if known == nil {
		return "", false
	}
	t.byUse.MoveToBack(known)
	return known.Value.(namedSlot).name, true
}
