package firewall

import (
	"errors"
	"fmt"

	"github.com/google/nftables"
	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"
)

func table() *nftables.Table {
	return &nftables.Table{Family: nftables.TableFamilyINet, Name: "agentrun"}
}

// withConn runs work with one netlink socket, whose buffers fit a batch of the
// given number of messages and their acknowledgements.
func withConn(messages int, work func(*nftables.Conn) error) error {
	conn, err := nftables.New(nftables.AsLasting(), nftables.WithSockOptions(func(socket *netlink.Conn) error {
		const fitsDefault, perMessage = 64, 4096
		if messages <= fitsDefault {
			return nil
		}
		return errors.Join(socket.SetReadBuffer(messages*perMessage), socket.SetWriteBuffer(messages*perMessage))
	}))
	if err != nil {
		return err
	}
	return errors.Join(work(conn), conn.CloseLasting())
}

// Install puts a ruleset in force, in place of any other, in one transaction:
// each packet meets the old rules or the new. The tallies are kept.
func Install(ruleset Ruleset) error {
	chains := ruleset.chains()
	messages := 0
	for _, c := range chains {
		messages += 2 + len(c.rules)
	}
	err := withConn(messages, func(conn *nftables.Conn) error {
		t := conn.AddTable(table())
		conn.FlushTable(t)
		for _, c := range chains {
			if err := addTallySets(conn, c.Name); err != nil {
				return err
			}
			c.Table = t
			conn.AddChain(&c.Chain)
			for _, rule := range c.rules {
				conn.AddRule(&nftables.Rule{Table: t, Chain: &c.Chain, Exprs: rule})
			}
		}
		return conn.Flush()
	})
	for _, lack := range []error{unix.ENOENT, unix.EOPNOTSUPP, unix.EPROTONOSUPPORT} {
		if errors.Is(err, lack) {
			// Not wrapped: engines take ENOENT's text for a missing program.
			return errors.New("this kernel can't filter egress: it needs the modules nf_tables, nft_ct and nft_reject_inet, and for host names nft_chain_nat and nft_redir")
		}
	}
	if err != nil {
		return fmt.Errorf("install the egress rules: %w", err)
	}
	if ruleset.Replaces {
		ruleset.closeDenied()
	}
	return nil
}

// Remove takes away the table and the gate's routes, if they are there.
func Remove() error {
	err := withConn(2, func(conn *nftables.Conn) error {
		conn.DelTable(conn.AddTable(table()))
		return conn.Flush()
	})
	if err = errors.Join(err, removeRoutes()); err != nil {
		return fmt.Errorf("remove the egress rules: %w", err)
	}
	return nil
}
