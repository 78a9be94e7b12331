package libsandbox

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/agentrun/agentrun/internal/atomicfile"
	"github.com/agentrun/agentrun/libsandbox/internal/confinement"
	"github.com/agentrun/agentrun/policy"
)

const (
	manifestFile    = "agentrun.json"
	manifestVersion = 1
)

// manifest lies beside CRIU's images, and says what confined their processes.
type manifest struct {
	Version int    `json:"version"`
	Policy  string `json:"policy"`
	Digest  string `json:"digest"`
	// Confinement is nil under a policy that isn't hardened.
	Confinement *confinement.Record `json:"confinement,omitempty"`
}

func (m *manifest) write(images string) error {
	data, err := json.Marshal(m)
	if err != nil {
		return err
	}
	return atomicfile.Write(filepath.Join(images, manifestFile), data, 0o600)
}

func removeManifest(images string) error {
	if err := os.Remove(filepath.Join(images, manifestFile)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// readManifest refuses a checkpoint that wasn't made under p. Its processes
// bring their own filters and capabilities, which no restore can tighten.
func readManifest(images string, p *policy.Policy) (*manifest, error) {
	if info, err := os.Stat(images); err != nil || !info.IsDir() {
		return nil, fmt.Errorf("there is no checkpoint at %s: name its folder with --image-path", images)
	}
	path := filepath.Join(images, manifestFile)
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, p.Refuse("a checkpoint made under no policy",
			fmt.Sprintf("%s lacks the %s that `agentrun checkpoint` writes with a full dump", images, manifestFile))
	} else if err != nil {
		return nil, err
	}
	var m manifest
	switch err := decodeCheckpointFile(path, data, manifestVersion, &m); {
	case err != nil:
		return nil, err
	case m.Digest != p.Digest():
		return nil, p.Refuse(fmt.Sprintf("a checkpoint made under policy %q with other rules", m.Policy),
			fmt.Sprintf("restore it under that policy as it was then (digest %q)", m.Digest))
	case p.Hardened() && m.Confinement == nil:
		return nil, fmt.Errorf("%s is damaged: it records no confinement", path)
	}
	return &m, nil
}

// decodeCheckpointFile decodes one of agentrun's files beside CRIU's images. A
// newer format is named as such, even if its fields no longer fit.
func decodeCheckpointFile(path string, data []byte, newest int, into any) error {
	var header struct{ Version int }
	if json.Unmarshal(data, &header) == nil && header.Version > newest {
		return fmt.Errorf("%s has format %d, from a newer agentrun; this one reads format %d", path, header.Version, newest)
	}
	if err := json.Unmarshal(data, into); err != nil {
		return fmt.Errorf("%s is damaged: %w", path, err)
	}
	return nil
}
