package libsandbox

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/agentrun/agentrun/netpolicy"
	"github.com/agentrun/agentrun/policy"
)

// UpdateNetwork swaps the network rules of a live sandbox, and of all that share
// its network, for those of next, which may differ in nothing else. It closes
// the connections that are now denied, and brings back a gate that has died.
func (s *Sandbox) UpdateNetwork(next *policy.Policy) error {
	unlock, err := s.lock()
	if err != nil {
		return err
	}
	defer unlock()
	if err := s.requireSealed(); err != nil {
		return err
	}
	if s.pid() == 0 {
		return ErrNotRunning
	}
	return netpolicy.Update(s.path(""), next, func(stateDir string) (save func() error, err error) {
		member, runtime := s, s.runtime
		if stateDir != s.path("") {
			runtime.Root = filepath.Dir(stateDir)
			if member, err = runtime.Load(filepath.Base(stateDir)); err != nil {
				return nil, fmt.Errorf("load %s, which shares the network: %w", stateDir, err)
			}
		}
		return func() error { return member.replacePolicy(next) }, member.checkCannotEdit(next)
	})
}

// replacePolicy records the policy that a live update put in force, and what
// it changes in place of the old one.
func (s *Sandbox) replacePolicy(p *policy.Policy) error {
	outdated := netpolicy.Changes(s.Policy())
	s.record.Policy, s.record.Digest = p, p.Digest()
	if err := s.store(recordFile, s.record); err != nil {
		return err
	}
	var sealed seal
	if err := s.load(sealFile, &sealed); errors.Is(err, fs.ErrNotExist) {
		return nil // Its create hasn't finished, and must not seem to have.
	} else if err != nil {
		return err
	}
	sealed.Changes = slices.DeleteFunc(sealed.Changes, func(c policy.Change) bool { return slices.Contains(outdated, c) })
	sealed.Changes = append(sealed.Changes, netpolicy.Changes(p)...)
	return s.store(sealFile, sealed)
}

func (s *Sandbox) checkCannotEdit(p *policy.Policy) error {
	for _, file := range p.HostFiles() {
		if editable, err := s.couldEdit(file); err != nil {
			return err
		} else if editable {
			return p.Refuse(
				fmt.Sprintf("to rely on %s, which container %s could edit", file, s.id),
				"keep it elsewhere; `agentrun policy install` copies a policy into the policy folder")
		}
	}
	return nil
}
