package credential

import (
	"context"
	"errors"
	"time"

	"golang.org/x/sys/unix"

	"github.com/agentrun/agentrun/internal/process"
)

const (
	// sweepLimit bounds what one container spends on others' revocations.
	sweepLimit      = 10 * time.Second
	keeperExitLimit = 5 * time.Second
)

// Release ends a holder's grant, and revokes what no other container holds.
// It may be called again, and for a holder that has none.
//
// A revocation that fails is no error, since the container has to go all the
// same. It is in the audit log, and is tried again.
func (s Store) Release(holder string) error {
	s.sweep(holder)
	vaults, err := s.lockedVaults()
	var keepers []process.ID
	unrevoked := false
	for _, v := range vaults {
		if !v.has(holderPrefix + holder) {
			continue
		}
		if keeper, err := load[process.ID](v.path(keeperPrefix + holder)); err == nil {
			keepers = append(keepers, keeper)
		}
		failure := v.letGo(holder)
		if failure == nil {
			failure = v.reap(context.Background(), 0)
		}
		if errors.Is(failure, errUnrevoked) {
			unrevoked = true
		} else {
			err = errors.Join(err, failure)
		}
	}
	if err == nil && !unrevoked {
		ctx, cancel := context.WithTimeout(context.Background(), keeperExitLimit)
		defer cancel()
		for _, keeper := range keepers {
			_ = keeper.Await(ctx, unix.SIGTERM)
		}
	}
	return errors.Join(err, s.tidy())
}

// sweep revokes what crashes and failed revocations left behind, but for the
// vaults of one holder. Its failures are another container's, and so are not
// returned.
func (s Store) sweep(except string) {
	ctx, cancel := context.WithTimeout(context.Background(), sweepLimit)
	defer cancel()
	vaults, _ := s.lockedVaults()
	for _, v := range vaults {
		if ctx.Err() == nil && !v.has(holderPrefix+except) && !v.held() {
			_ = v.reap(ctx, unix.LOCK_NB)
		}
	}
}
