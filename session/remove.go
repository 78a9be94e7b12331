package session

import (
	"errors"
	"fmt"

	"github.com/agentrun/agentrun/session/internal/store"
)

// ErrUnapplied is the cause of a refusal to drop work that the host lacks.
var ErrUnapplied = errors.New("it may have unapplied work")

// Remove destroys a stopped session. Unless force is set, it fails with
// [ErrUnapplied] if that could lose work. A session in a format that this
// release can't read is never removed.
func (s *Store) Remove(name string, force bool) error {
	return s.change(name, func(session *store.Session) error {
		if err := requireStopped(session); err != nil {
			return err
		}
		if !force {
			state, err := s.state(session)
			if err != nil {
				return fmt.Errorf("session %q can't be compared with the host (%s), so %w", name, err.Error(), ErrUnapplied)
			}
			if state != StateClean {
				return fmt.Errorf("session %q: %w", name, ErrUnapplied)
			}
		}
		if err := session.Unmount(); err != nil {
			return err
		}
		s.step("removing")()
		return session.Destroy()
	})
}

// Sweep frees the space of what no session refers to: layers that were rolled
// back or merged, and whatever a killed command left.
func (s *Store) Sweep() error {
	s.step("freeing space")()
	return s.disk.CollectDebris()
}
