package firewall

import (
	"errors"
	"fmt"

	"golang.org/x/sys/unix"
)

const tableName = "agentrun"

// Install puts a ruleset in force, in place of any other, in one transaction:
// each packet meets the old rules or the new. The tallies are kept.
func Install(ruleset Ruleset) error {
	if ruleset.Replaces && ruleset.Gate == nil {
		// These rules would take what an earlier gate's routes lead to loopback
		// for local traffic, and its sender would wait in vain.
		if err := removeRoutes(); err != nil {
			return fmt.Errorf("remove the gate's routes: %w", err)
		}
	}
	var b batch
	b.addTable()
	b.deleteRules()
	for _, set := range ruleset.tallySets() {
		b.addSet(set.Set)
	}
	for _, c := range ruleset.chains() {
		b.addChain(c)
	}
	err := b.commit()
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
	var b batch
	b.addTable()
	b.deleteTable()
	if err := errors.Join(b.commit(), removeRoutes()); err != nil {
		return fmt.Errorf("remove the egress rules: %w", err)
	}
	return nil
}
