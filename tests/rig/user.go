package rig

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"syscall"
	"testing"
)

// The world's ordinary user, who is in the world's /etc alone. The IDs are
// high so that limits counted per user don't include a real one's processes.
const (
	UserID         = 61234
	userName       = "tester"
	userHome       = "/var/lib/" + userName
	userRuntimeDir = "/run/user/61234"
	// FirstSubordinateID begins the user's 65536 subordinate user and group IDs.
	FirstSubordinateID = 600_000_000
)

var addUser = sync.OnceValue(func() error {
	subordinateIDs := fmt.Sprintf("%s:%d:65536\n", userName, FirstSubordinateID)
	return errors.Join(
		appendToFile("/etc/passwd", fmt.Sprintf("%s:*:%d:%[2]d::%s:/bin/sh\n", userName, UserID, userHome)),
		appendToFile("/etc/group", fmt.Sprintf("%s:x:%d:\n", userName, UserID)),
		replaceFile("/etc/subuid", subordinateIDs),
		replaceFile("/etc/subgid", subordinateIDs),
		mountDisk(userHome),
		os.Chown(userHome, UserID, UserID),
		os.MkdirAll(userRuntimeDir, 0o755),
		os.Chmod(userRuntimeDir, 0o700),
		os.Chown(userRuntimeDir, UserID, UserID),
	)
})

func appendToFile(path, line string) error {
	content, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	return replaceFile(path, string(content)+line)
}

// AsUser makes a command run as the world's ordinary user, as after a login.
func AsUser(t testing.TB, cmd *exec.Cmd) *exec.Cmd {
	t.Helper()
	Require(t)
	Must(t, addUser())
	return asUser(cmd)
}

func asUser(cmd *exec.Cmd) *exec.Cmd {
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: UserID, Gid: UserID}}
	cmd.Env = []string{"PATH=/usr/sbin:/usr/bin:/sbin:/bin", "USER=" + userName, "HOME=" + userHome, "XDG_RUNTIME_DIR=" + userRuntimeDir}
	if cmd.Dir == "" {
		cmd.Dir = userHome
	}
	return cmd
}

// DoAsUser is Do for the world's ordinary user.
func DoAsUser(t testing.TB, program string, args ...string) Result {
	t.Helper()
	return Spawn(t, AsUser(t, exec.Command(program, args...))).Wait()
}

// GiveToUser makes the ordinary user the owner of a tree, and returns its path.
func GiveToUser(t testing.TB, path string) string {
	t.Helper()
	Do(t, "chown", "-R", fmt.Sprintf("%d:%[1]d", UserID), path).OK()
	return path
}

// UserBinary is a copy of the binary in a folder of the ordinary user's.
func UserBinary(t testing.TB) string {
	t.Helper()
	Require(t)
	Must(t, installForUser())
	return userBinary
}

const userBinary = userHome + "/.local/bin/agentrun"

var installForUser = sync.OnceValue(func() error {
	if err := addUser(); err != nil {
		return err
	}
	_, err := output(asUser(exec.Command("install", "-D", Binary(), userBinary)))
	return err
})

// InstallUserPolicy is InstallPolicy for the ordinary user's policy folder.
func InstallUserPolicy(t testing.TB, yaml string) string {
	t.Helper()
	name := uniqueName("policy")
	DoAsUser(t, UserBinary(t), "policy", "install", WriteFile(t, filepath.Join(TempDir(t), name+".yaml"), yaml)).OK()
	return name
}
