package firewall

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"golang.org/x/sys/unix"
)

// MaxTallies bounds the destinations that the kernel remembers, for each
// address family and decision, until they are collected.
const MaxTallies = 1024

// tallyLife is long because only what is left of it matters: it tells when a
// destination was last tried.
const tallyLife = 365 * 24 * time.Hour

// Tally counts the kernel's decisions about one destination.
type Tally struct {
	Allowed bool
	// To has no port unless the protocol is TCP or UDP. It is invalid for the
	// destinations that came after the set had filled.
	To       netip.AddrPort
	Protocol uint8
	Count    uint64
	Last     time.Time
}

func tallySet(chain string, f family) *nftables.Set {
	address := nftables.TypeIPAddr
	if f == ipv6 {
		address = nftables.TypeIP6Addr
	}
	return &nftables.Set{
		Table: table(), Name: chain + f.suffix, ID: 1, // Rules find it by name; an ID keeps the library from racing to make one.
		KeyType: nftables.MustConcatSetType(address, nftables.TypeInetProto, nftables.TypeInetService),
		Dynamic: true, Size: MaxTallies, HasTimeout: true, Timeout: tallyLife,
	}
}

func addTallySets(conn *nftables.Conn, chain string) error {
	if chain != allowedChain && chain != deniedChain {
		return nil
	}
	return errors.Join(conn.AddSet(tallySet(chain, ipv4), nil), conn.AddSet(tallySet(chain, ipv6), nil))
}

// tallyChain counts a packet under its destination, then gives the verdict.
func tallyChain(name string, verdict clause) *chain {
	c := plainChain(name)
	if name == allowedChain {
		c.add(connectionHas(expr.CtKeySTATE, expr.CtStateBitESTABLISHED), verdict)
		c.add(markConnection(directBit))
	}
	for _, f := range []family{ipv4, ipv6} {
		// The key's parts lie in consecutive registers of four bytes.
		afterAddress := unix.NFT_REG32_00 + f.size/4
		c.add(f.test(), clause{
			f.address(f.destination),
			&expr.Meta{Key: expr.MetaKeyL4PROTO, Register: afterAddress},
			transportField(afterAddress+1, 2, 2),
			&expr.Dynset{SrcRegKey: scratch, SetName: name + f.suffix, Operation: unix.NFT_DYNSET_OP_UPDATE, Exprs: clause{&expr.Counter{}}},
		}, verdict)
	}
	c.add(verdict) // The set is full.
	return c
}

// Collect returns the tallies. With forget, it also empties the sets, which
// takes the kernel some milliseconds.
func Collect(forget bool) (tallies []Tally, err error) {
	err = withConn(0, func(conn *nftables.Conn) error {
		for _, chain := range []string{deniedChain, allowedChain} {
			for _, f := range []family{ipv4, ipv6} {
				set := tallySet(chain, f)
				elements, err := conn.GetSetElements(set)
				if err != nil && isAbsent(conn, set) {
					break
				} else if err != nil {
					return err
				}
				tallies = append(tallies, parseTallies(elements, f, chain == allowedChain)...)
				if forget && len(elements) > 0 {
					conn.FlushSet(set)
				}
			}
		}
		return conn.Flush()
	})
	if err != nil {
		return nil, fmt.Errorf("read the kernel's egress decisions: %w", err)
	}
	return tallies, nil
}

func isAbsent(conn *nftables.Conn, set *nftables.Set) bool {
	_, err := conn.GetSetByName(set.Table, set.Name)
	return errors.Is(err, unix.ENOENT)
}

func parseTallies(elements []nftables.SetElement, f family, allowed bool) []Tally {
	var tallies []Tally
	now := time.Now()
	for _, element := range elements {
		if len(element.Key) != int(f.size)+8 || element.Counter == nil {
			continue
		}
		address, _ := netip.AddrFromSlice(element.Key[:f.size])
		transport, port := element.Key[f.size], binary.BigEndian.Uint16(element.Key[f.size+4:])
		if transport != unix.IPPROTO_TCP && transport != unix.IPPROTO_UDP {
			port = 0
		}
		tally := Tally{allowed, netip.AddrPortFrom(address, port), transport, element.Counter.Packets, now.Add(element.Expires - tallyLife)}
		same := slices.IndexFunc(tallies, func(t Tally) bool { return t.To == tally.To && t.Protocol == transport })
		if same < 0 {
			tallies = append(tallies, tally)
		} else {
			tallies[same].Count += tally.Count
		}
	}
	if len(elements) >= MaxTallies {
		tallies = append(tallies, Tally{Allowed: allowed, Last: now})
	}
	return tallies
}
