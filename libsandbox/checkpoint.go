package libsandbox

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/opencontainers/runc/libcontainer"
	"github.com/opencontainers/runc/libcontainer/configs"
	"github.com/opencontainers/runc/libcontainer/utils"
	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/agentrun/agentrun/libsandbox/internal/confinement"
)

// Checkpoint saves the sandbox's processes with CRIU, and its session's files
// with them. Unless the options leave it running, it then deletes the sandbox.
// If it fails, the sandbox goes on running.
func (s *Sandbox) Checkpoint(options libcontainer.CriuOpts) error {
	unlock, err := s.lock()
	if err != nil {
		return err
	}
	defer unlock()
	if err := s.checkCheckpoint(&options); err != nil {
		return err
	}
	if err := checkParentImage(&options); err != nil {
		return err
	}
	if err := requireCRIU(); err != nil {
		return err
	}
	if err := os.MkdirAll(options.ImagesDirectory, 0o700); err != nil {
		return fmt.Errorf("make the checkpoint's folder: %w", err)
	}
	// An earlier checkpoint's manifest must not vouch for these images.
	if err := removeManifest(options.ImagesDirectory); err != nil {
		return err
	}
	if options.PreDump {
		return s.runDump(&options)
	}
	if err := s.dump(&options); err != nil {
		return errors.Join(err, removeManifest(options.ImagesDirectory))
	}
	if options.LeaveRunning {
		return nil
	}
	return s.destroy()
}

func (s *Sandbox) checkCheckpoint(options *libcontainer.CriuOpts) error {
	status, err := s.status()
	if err != nil {
		return err
	}
	if status != specs.StateRunning && status != StatePaused {
		return fmt.Errorf("cannot checkpoint a container in the %s state", status)
	}
	if err := s.requireSealed(); err != nil {
		return err
	}
	p := s.Policy()
	for _, credential := range p.Credentials {
		if credential.Expose {
			return p.Refuse(fmt.Sprintf("a checkpoint, which would put the exposed credential %q on disk", credential.Name),
				"use inject instead of expose")
		}
	}
	if err := s.checkSessionCheckpoint(); err != nil {
		return err
	}
	config := s.container.Config()
	_, annotations := utils.Annotations(config.Labels)
	return s.record.checkCRIU(annotations, config.Namespaces.Contains(configs.NEWNET), options)
}

func checkParentImage(options *libcontainer.CriuOpts) error {
	if options.ParentImage == "" {
		return nil
	}
	if filepath.IsAbs(options.ParentImage) {
		return errors.New("--parent-path must be relative to --image-path")
	}
	parent := filepath.Join(options.ImagesDirectory, options.ParentImage)
	if info, err := os.Stat(parent); err != nil || !info.IsDir() {
		return fmt.Errorf("invalid --parent-path: %s is not a folder", parent)
	}
	return nil
}

// dump keeps a hardened sandbox frozen throughout, so that the images, the
// manifest and the session's snapshot all describe the same moment.
func (s *Sandbox) dump(options *libcontainer.CriuOpts) (err error) {
	images := options.ImagesDirectory
	described := manifest{Version: manifestVersion, Policy: s.Policy().Name, Digest: s.record.Digest}
	if !s.Policy().Hardened() {
		if err := described.write(images); err != nil {
			return err
		}
		return s.runDump(options)
	}

	wasPaused, err := s.freeze()
	if err != nil {
		return err
	}
	defer func() {
		if !wasPaused && (err != nil || options.LeaveRunning) && s.pid() != 0 {
			err = errors.Join(err, s.container.Resume())
		}
	}()
	if described.Confinement, err = s.readConfinement(); err != nil {
		return err
	}
	if err := described.Confinement.CheckStoppable(); err != nil {
		return s.Policy().Refuse("a checkpoint", err.Error()+", so it could run before its restore was checked")
	}
	// Both come first: with lazy pages, the restore begins before the dump ends.
	if err := s.checkpointSession(images); err != nil {
		return err
	}
	if err := described.write(images); err != nil {
		return err
	}
	return s.runDump(options)
}

func (s *Sandbox) runDump(options *libcontainer.CriuOpts) error {
	returnCgroupView(s.container.Config())
	return s.runtime.runCRIU(options, "dump.log", func() error { return s.container.Checkpoint(options) })
}

func (s *Sandbox) freeze() (wasPaused bool, err error) {
	status, err := s.status()
	if err != nil || status == StatePaused {
		return true, err
	}
	return false, s.container.Pause()
}

func (s *Sandbox) readConfinement() (*confinement.Record, error) {
	pids, err := s.container.Processes()
	if err != nil {
		return nil, err
	}
	return confinement.Read(s.pid(), pids)
}
