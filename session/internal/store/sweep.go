package store

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/agentrun/agentrun/session/internal/layer"
)

// Destroy removes the session, and the layers that no other uses. Nothing of
// it may be mounted.
func (s *Session) Destroy() error {
	dead := filepath.Join(s.store.Path, deadPrefix+newID())
	if err := os.Rename(s.path, dead); err != nil {
		return err
	}
	if s.Forked {
		return errors.Join(layer.RemoveAll(dead), s.Sweep())
	}
	return errors.Join(layer.RemoveAll(s.store.familyPath(s.Family)), layer.RemoveAll(dead))
}

// Sweep deletes the family's unused layers. It leaves them for a later sweep
// while another command uses the family.
func (s *Session) Sweep() error {
	// Even a failed attempt to convert a lock gives up the one that was held.
	defer func() { _ = unix.Flock(s.family.FD(), unix.LOCK_SH) }()
	if unix.Flock(s.family.FD(), unix.LOCK_EX|unix.LOCK_NB) != nil {
		return nil
	}
	members := []Manifest{s.Manifest}
	if s.Forked {
		families, complete := s.store.families()
		if !complete {
			return nil
		}
		members = families[s.Family]
	}
	return s.store.sweepFamily(s.Family, members)
}

// families groups the manifests. It is incomplete if one can't be read, and
// then nobody knows which layers are in use.
func (s Store) families() (families map[string][]Manifest, complete bool) {
	names, err := s.Names()
	if err != nil {
		return nil, false
	}
	families = map[string][]Manifest{}
	for _, name := range names {
		manifest, err := s.manifest(name)
		if errors.Is(err, ErrNotFound) {
			continue
		}
		if err != nil {
			return nil, false
		}
		families[manifest.Family] = append(families[manifest.Family], manifest)
	}
	return families, true
}

// sweepFamily needs the family's lock, held alone.
func (s Store) sweepFamily(family string, members []Manifest) error {
	if len(members) == 0 {
		return layer.RemoveAll(s.familyPath(family))
	}
	layers, err := os.ReadDir(s.familyPath(family))
	errs := []error{err}
	for _, entry := range layers {
		if !slices.ContainsFunc(members, func(m Manifest) bool { return m.uses(LayerID(entry.Name())) }) {
			errs = append(errs, layer.RemoveAll(filepath.Join(s.familyPath(family), entry.Name())))
		}
	}
	return errors.Join(errs...)
}

// CollectDebris deletes what killed commands left behind, and all unused
// layers. It skips whatever another command is using.
func (s Store) CollectDebris() error {
	lock, err := lockPath(s.Path, unix.LOCK_EX|unix.LOCK_NB)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.EWOULDBLOCK) {
		return nil
	}
	if err != nil {
		return err
	}
	defer lock.Close()
	names, err := lock.Names()
	errs := []error{err}
	for _, name := range names {
		if strings.HasPrefix(name, unbornPrefix) || strings.HasPrefix(name, deadPrefix) {
			errs = append(errs, layer.RemoveAll(filepath.Join(s.Path, name)))
		}
	}
	// With no draft about, no session can join a family.
	members := map[string][]string{}
	for _, name := range names {
		if CheckName("session", name) != nil {
			continue
		}
		manifest, err := s.manifest(name)
		if err != nil && !errors.Is(err, ErrNotFound) {
			return errors.Join(errs...)
		}
		members[manifest.Family] = append(members[manifest.Family], name)
	}
	families, _ := os.ReadDir(filepath.Join(s.Path, layersFolder))
	for _, family := range families {
		errs = append(errs, s.sweepIdle(family.Name(), members[family.Name()]))
	}
	return errors.Join(errs...)
}

func (s Store) sweepIdle(family string, names []string) error {
	lock, err := lockPath(s.familyPath(family), unix.LOCK_EX|unix.LOCK_NB)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.EWOULDBLOCK) {
		return nil
	}
	if err != nil {
		return err
	}
	defer lock.Close()
	var members []Manifest
	for _, name := range names {
		// Only a manifest read under the lock names all of its layers.
		manifest, err := s.manifest(name)
		if errors.Is(err, ErrNotFound) {
			continue
		}
		if err != nil {
			return err
		}
		members = append(members, manifest)
	}
	return s.sweepFamily(family, members)
}
