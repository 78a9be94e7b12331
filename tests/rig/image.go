package rig

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"sync"
)

// The images that containerd and Podman have. Both hold busybox and the probe.
const (
	BusyboxImage = "example.test/busybox:1"
	pauseImage   = "example.test/pause:1"
)

// imageArchive is both images, as `docker save` would write them.
var imageArchive = sync.OnceValues(func() (string, error) {
	rootfs, err := busyboxRootfs()
	if err != nil {
		return "", err
	}
	dir, archive := filepath.Join(WorldDir(), "images"), filepath.Join(WorldDir(), "images.tar")
	layer, err := exec.Command("tar", "-c", "-C", rootfs, ".").Output()
	if err != nil {
		return "", fmt.Errorf("pack %s: %w", rootfs, err)
	}
	config := func(process map[string]any) map[string]any {
		process["Env"] = []string{"PATH=/bin"}
		return map[string]any{
			"architecture": runtime.GOARCH, "os": "linux", "config": process, "history": []map[string]any{{"created_by": "tar"}},
			"rootfs": map[string]any{"type": "layers", "diff_ids": []string{fmt.Sprintf("sha256:%x", sha256.Sum256(layer))}},
		}
	}
	err = errors.Join(
		os.Mkdir(dir, 0o755),
		os.WriteFile(filepath.Join(dir, "layer.tar"), layer, 0o644),
		writeJSON(filepath.Join(dir, "busybox.json"), config(map[string]any{"Cmd": []string{"sh"}})),
		// Kubernetes' own pause image runs as this user.
		writeJSON(filepath.Join(dir, "pause.json"), config(map[string]any{"Entrypoint": []string{"/bin/sleep", "2147483647"}, "User": "65535:65535"})),
		writeJSON(filepath.Join(dir, "manifest.json"), []map[string]any{
			{"Config": "busybox.json", "RepoTags": []string{BusyboxImage}, "Layers": []string{"layer.tar"}},
			{"Config": "pause.json", "RepoTags": []string{pauseImage}, "Layers": []string{"layer.tar"}},
		}),
	)
	if err == nil {
		_, err = output(exec.Command("tar", "-cf", archive, "-C", dir, "manifest.json", "busybox.json", "pause.json", "layer.tar"))
	}
	return archive, err
})

func writeJSON(path string, value any) error {
	content, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, content, 0o644))
}
