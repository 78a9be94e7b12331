package libsandbox

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/agentrun/agentrun/internal/atomicfile"
	"github.com/agentrun/agentrun/policy"
)

const (
	sessionImageFile    = "agentrun-session.json"
	sessionImageVersion = 1
)

// sessionImage lies beside CRIU's images, and names the files that their
// processes had.
type sessionImage struct {
	Version  int    `json:"version"`
	Session  string `json:"session"`
	Snapshot string `json:"snapshot"`
}

// checkSessionCheckpoint refuses a checkpoint whose files wouldn't last.
func (s *Sandbox) checkSessionCheckpoint() error {
	if len(s.sessionDirectories()) > 0 && s.Policy().Session.Keep == policy.KeepNever {
		return s.Policy().Refuse("a checkpoint, whose files would be destroyed with the container", "set session.keep to changes")
	}
	return nil
}

// checkpointSession takes a snapshot of a sandbox that the caller has frozen.
func (s *Sandbox) checkpointSession(images string) error {
	if len(s.sessionDirectories()) == 0 {
		return nil
	}
	image := sessionImage{sessionImageVersion, s.sessionName(), "checkpoint-" + strings.ToLower(rand.Text()[:10])}
	if err := s.sessions().Snapshot(image.Session, image.Snapshot, Freeze); err != nil {
		return err
	}
	data, err := json.Marshal(image)
	if err != nil {
		return err
	}
	return atomicfile.WriteDurable(filepath.Join(images, sessionImageFile), data, 0o600)
}

func readSessionImage(images string) (*sessionImage, error) {
	file := filepath.Join(images, sessionImageFile)
	data, err := os.ReadFile(file)
	if err != nil {
		return nil, fmt.Errorf("the checkpoint doesn't say which files its processes had: %w", err)
	}
	var image sessionImage
	if err := decodeCheckpointFile(file, data, sessionImageVersion, &image); err != nil {
		return nil, err
	}
	return &image, nil
}
