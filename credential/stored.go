package credential

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"slices"

	"github.com/agentrun/agentrun/internal/atomicfile"
)

const formatVersion = 1

// stored wraps each record in a vault: an upgraded agentrun must be able to
// revoke what the old one minted.
type stored[T any] struct {
	Version int `json:"version"`
	Data    T   `json:"data"`
}

func save[T any](path string, data T) error {
	encoded, err := json.Marshal(stored[T]{Version: formatVersion, Data: data})
	if err != nil {
		return err
	}
	return atomicfile.Write(path, encoded, 0o600)
}

func load[T any](path string) (T, error) {
	var file stored[T]
	encoded, err := os.ReadFile(path)
	if err != nil {
		return file.Data, err
	}
	err = json.Unmarshal(encoded, &file)
	if file.Version > formatVersion {
		err = fmt.Errorf("it has format version %d, and this agentrun reads up to %d: use a newer one", file.Version, formatVersion)
	}
	if err != nil {
		return file.Data, fmt.Errorf("read %s: %w", path, err)
	}
	return file.Data, nil
}

// sameJSON compares lists as they are stored, where empty and nil are one.
func sameJSON[T any](a, b []T) bool {
	return slices.EqualFunc(a, b, func(x, y T) bool {
		first, _ := json.Marshal(x)
		second, _ := json.Marshal(y)
		return bytes.Equal(first, second)
	})
}
