package mounts

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/agentrun/agentrun/policy"
)

// tree makes files from "name", "name=content", "folder/" and "link -> target".
// In a content or a target, @ stands for the tree's own path.
func tree(t testing.TB, entries ...string) string {
	t.Helper()
	top := realPath(t.TempDir())
	for _, entry := range entries {
		entry = strings.ReplaceAll(entry, "@", top)
		name, target, isLink := strings.Cut(entry, " -> ")
		name, content, _ := strings.Cut(name, "=")
		err := os.MkdirAll(filepath.Dir(top+"/"+name), 0o755)
		switch {
		case err != nil, strings.HasSuffix(name, "/"):
		case isLink:
			err = os.Symlink(target, top+"/"+name)
		default:
			err = os.WriteFile(top+"/"+name, []byte(content), 0o755)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	return top
}

func preview(p *policy.Policy, rootfs, workspace string) ([]string, error) {
	spec := &specs.Spec{
		Root: &specs.Root{Path: rootfs}, Process: &specs.Process{Cwd: "/"},
		Mounts: []specs.Mount{{Destination: "/workspace", Source: workspace, Options: []string{"rbind"}}},
	}
	rules := &Rules{Policy: p, Rootfs: rootfs, Binds: []Bind{{Destination: "/workspace", Source: workspace}}}
	outcome, err := rules.Preview(spec)
	if err != nil {
		return nil, err
	}
	var targets []string
	for _, target := range outcome.Targets {
		targets = append(targets, fmt.Sprint(target.Path, " ", target.Effect))
	}
	slices.Sort(targets)
	return targets, nil
}

func TestRulesExpandToTheRightFiles(t *testing.T) {
	for name, c := range map[string]struct {
		filesystem             policy.Filesystem
		process                policy.Process
		image, workspace, want []string
	}{
		"defaults apply at the top only": {
			workspace: []string{".ssh/key", ".git/hooks/", ".git/HEAD", "a.code-workspace", "deep/.envrc"},
			want:      []string{"/workspace/.git/hooks read-only", "/workspace/.ssh masked", "/workspace/a.code-workspace read-only"},
		},
		"defaults can be lifted": {
			filesystem: policy.Filesystem{Unmask: []string{"/workspace/.ssh"}, Unprotect: []string{".git/config"}},
			workspace:  []string{".ssh/key", ".git/config", ".envrc"},
			want:       []string{"/workspace/.envrc read-only"},
		},
		"a protected symlink is read as on the host": {
			workspace: []string{".git/hooks -> @/scripts", "scripts/", ".envrc -> /bin/sh"},
			image:     []string{"bin/sh"},
			want:      []string{"/workspace/.envrc pinned", "/workspace/.git/hooks pinned", "/workspace/scripts read-only"},
		},
		"a worktree leads to its repository": {
			workspace: []string{".git=gitdir: @/bare/worktrees/w\n", "bare/worktrees/w/commondir=../..\n", "bare/config", "bare/hooks/"},
			want: []string{
				"/workspace/.git read-only", "/workspace/bare/config read-only",
				"/workspace/bare/hooks read-only", "/workspace/bare/worktrees/w/commondir read-only",
			},
		},
		"globs follow a match but don't descend through links": {
			filesystem: policy.Filesystem{Masked: []string{"/**/*.pem"}},
			image:      []string{"etc/real"},
			workspace:  []string{"a.pem", "x/y/.b.pem", "x/loop -> ..", "c.pem -> /etc/real", "gone.pem -> nowhere"},
			want:       []string{"/etc/real masked", "/workspace/a.pem masked", "/workspace/c.pem pinned", "/workspace/x/y/.b.pem masked"},
		},
		"a restriction follows the image's symlinks": {
			filesystem: policy.Filesystem{ReadOnly: []string{"/workspace/vendor"}},
			image:      []string{"workspace -> /srv/../app", "app/", "srv/"},
			workspace:  []string{"vendor/"},
			want:       []string{"/app/vendor read-only"},
		},
		"a grant doesn't": {
			filesystem: policy.Filesystem{ReadWrite: []string{"/cache"}},
			process:    policy.Process{AllowExec: []string{"/bin", "/tools"}},
			image:      []string{"cache -> /", "bin -> usr/bin", "usr/bin/", "tools -> /workspace"},
			want:       []string{"/usr/bin executable, read-only"},
		},
		"a tmpfs hides what is below it from other rules": {
			filesystem: policy.Filesystem{Tmpfs: []string{"/tmp", "/absent"}, Masked: []string{"/tmp/*"}},
			image:      []string{"tmp/old"},
			want:       []string{"/tmp tmpfs"},
		},
		"a tmpfs elsewhere leaves the defaults in force": {
			filesystem: policy.Filesystem{Tmpfs: []string{"/tmp"}},
			image:      []string{"tmp/"},
			workspace:  []string{".netrc", ".envrc"},
			want:       []string{"/tmp tmpfs", "/workspace/.envrc read-only", "/workspace/.netrc masked"},
		},
		"a bare name is looked for whatever the image's PATH": {
			process: policy.Process{DenyExec: []string{"npx"}},
			image:   []string{"usr/bin/npx -> ../lib/npx.js", "usr/lib/npx.js", "usr/local/bin/npx"},
			want:    []string{"/usr/lib/npx.js denied", "/usr/local/bin/npx denied"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			got, err := preview(&policy.Policy{Filesystem: c.filesystem, Process: c.process}, tree(t, c.image...), tree(t, c.workspace...))
			if err != nil || !slices.Equal(got, c.want) {
				t.Errorf("got %q, %v\nwant %q", got, err, c.want)
			}
		})
	}
}

func TestOneNameOfBusyboxCannotBeDenied(t *testing.T) {
	image := tree(t, "bin/busybox", "bin/wget -> busybox")
	if err := os.Link(image+"/bin/busybox", image+"/bin/nc"); err != nil {
		t.Fatal(err)
	}
	for _, name := range []string{"wget", "/bin/nc"} {
		_, err := preview(&policy.Policy{Process: policy.Process{DenyExec: []string{name}}}, image, tree(t))
		if err == nil || !strings.Contains(err.Error(), "multi-call binary busybox") {
			t.Errorf("%s: got %v, want a refusal", name, err)
		}
	}
	got, err := preview(&policy.Policy{Process: policy.Process{DenyExec: []string{"wget", "busybox"}}}, image, tree(t))
	if want := []string{"/bin/busybox denied", "/bin/nc denied"}; err != nil || !slices.Equal(got, want) {
		t.Errorf("denying all of it: got %q, %v, want %q", got, err, want)
	}
}
