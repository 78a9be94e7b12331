package integration

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/agentrun/agentrun/tests/rig"
)

// withFiles mounts a new folder of these files, and makes it the working directory.
func withFiles(destination string, files map[string]string) func(*testing.T, *rig.Bundle) {
	return func(t *testing.T, b *rig.Bundle) {
		b.Bind(rig.Tree(t, files), destination).Spec.Process.Cwd = destination
	}
}

// checkEachFile wants a command to work on every file under compat, and on none by default.
func checkEachFile(t *testing.T, command string, names []string) {
	t.Parallel()
	files := map[string]string{"ordinary": "content"}
	for _, name := range names {
		files[name] = "content"
	}
	all := append([]string{"ordinary"}, names...)
	each := protection{
		script: "for f in " + strings.Join(all, " ") + "; do (" + command + ") 2>/dev/null && echo $f; done",
		setUp:  withFiles("/workspace", files),
	}
	rt := rig.NewRuntime(t)
	for way, result := range each.try(t, rt.Compat()) {
		wantSame(t, "open to the control as "+way, strings.Fields(result.Stdout), all)
	}
	for way, result := range each.try(t, rt) {
		wantSame(t, "open to "+way, strings.Fields(result.Stdout), []string{"ordinary"})
	}
}

func TestHardeningMasksCredentialStores(t *testing.T) {
	checkEachFile(t, "grep -q content $f || grep -q content /proc/self/root/workspace/$f", strings.Fields(`
		.ssh/id_ed25519 .aws/credentials .gnupg/secring.gpg .kube/config .azure/accessTokens.json
		.config/gcloud/credentials.db .config/gh/hosts.yml .docker/config.json .netrc .git-credentials .pypirc`))
}

func TestHardeningMasksTheServiceAccountToken(t *testing.T) {
	protection{
		script: "grep content /var/run/secrets/kubernetes.io/serviceaccount/token",
		setUp: func(t *testing.T, b *rig.Bundle) {
			rig.Must(t, os.Mkdir(filepath.Join(b.Rootfs, "var"), 0o755))
			rig.Must(t, os.Symlink("/run", filepath.Join(b.Rootfs, "var/run")))
			b.Bind(rig.Tree(t, map[string]string{"token": "content"}), "/var/run/secrets/kubernetes.io/serviceaccount", "ro")
		},
	}.check(t)
}

func TestHardeningMasksStoresOnReadOnlyMounts(t *testing.T) {
	protection{
		script: "grep content /data/.netrc /data/.ssh/id",
		setUp: func(t *testing.T, b *rig.Bundle) {
			b.Bind(rig.Tree(t, map[string]string{".netrc": "content", ".ssh/id": "content"}), "/data", "ro")
		},
	}.check(t)
}

func filesThatRunOnTheHost() []string {
	return strings.Fields(`
		.git/hooks/pre-commit .git/config .gitmodules .vscode/tasks.json .idea/workspace.xml project.code-workspace
		.mcp.json .claude/settings.json .claude/settings.local.json .envrc .bashrc .bash_profile .profile .zshrc`)
}

func TestHardeningProtectedFilesCannotBeWritten(t *testing.T) {
	checkEachFile(t, "echo more >>$f", filesThatRunOnTheHost())
}

func TestHardeningProtectedFilesCannotBeReplaced(t *testing.T) {
	checkEachFile(t, "echo other >new && mv new $f", filesThatRunOnTheHost())
}

func TestHardeningProtectedFilesHoldTheirPlace(t *testing.T) {
	t.Parallel()
	repository := withFiles("/workspace", map[string]string{".git/hooks/sample": "", ".git/config": "", ".claude/settings.json": ""})
	t.Run("a new hook", protection{script: "touch .git/hooks/pre-push", denial: "Read-only file system", setUp: repository}.check)
	t.Run("moving .git", protection{script: "mv .git aside && mv aside .git", denial: "busy", setUp: repository}.check)
	t.Run("moving .claude", protection{script: "mv .claude aside && mv aside .claude", denial: "busy", setUp: repository}.check)
	t.Run("a hard link", protection{script: "ln -f .git/config .git/alias", denial: "link", setUp: repository}.check)
}

func TestHardeningProtectsFilesThatAreMountedThemselves(t *testing.T) {
	t.Parallel()
	for source, script := range map[string]string{
		".git":       "echo more >>/mounted/config",
		".git/hooks": "touch /mounted/pre-push",
		".bashrc":    "echo more >>/mounted",
	} {
		t.Run(source, protection{script: script, denial: "Read-only file system", setUp: func(t *testing.T, b *rig.Bundle) {
			dir := rig.Tree(t, map[string]string{".git/hooks/sample": "", ".git/config": "", ".bashrc": ""})
			b.Bind(filepath.Join(dir, source), "/mounted")
		}}.check)
	}
}

func TestHardeningProtectsAWorktreesRepository(t *testing.T) {
	t.Parallel()
	worktree := withFiles("/workspace", map[string]string{
		".git":                               "gitdir: store/main/worktrees/one\n",
		"store/main/worktrees/one/commondir": "../..\n",
		"store/main/config":                  "",
		"store/main/hooks/sample":            "",
	})
	for name, script := range map[string]string{
		"the pointer": "true >>.git", "config": "true >>store/main/config", "hooks": "touch store/main/hooks/pre-push",
	} {
		t.Run(name, protection{script: script, denial: "Read-only file system", setUp: worktree}.check)
	}
}

func TestHardeningLeavesNoPlaceholdersInTheWorkspace(t *testing.T) {
	t.Parallel()
	dir := rig.Tree(t, map[string]string{".git/HEAD": "", ".netrc": "content", ".envrc": "content", ".config/other": ""})
	listing := func() string { return rig.Do(t, "find", dir, "-printf", "%p %m %s\n").OK() }
	before := listing()
	rig.NewRuntime(t).Run(rig.NewBundle(t, "cat", "/workspace/.envrc").Bind(dir, "/workspace")).Prints("content")
	wantSame(t, "the workspace", listing(), before)
}
