package mounts

import (
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/agentrun/agentrun/policy"
)

func TestGuardKnowsWhatHandsOverTheHost(t *testing.T) {
	host := &Host{Sensitive: append(observeSensitive([]string{"/srv/agentrun/data"}, false), Sensitive{Path: "/data/people/pat", What: homeDirectory})}
	p := &planner{Rules: &Rules{Policy: new(policy.Policy)}, host: host}
	for name, want := range map[string]string{
		"/":                           "the host's root",
		"/etc":                        "the host's configuration",
		"/run":                        "the host's sockets",
		"/run/containerd":             "an engine's socket",
		"/run/user/1000":              "a user's sockets",
		"/home/pat":                   "a whole home directory",
		"/data":                       "it contains /data/people/pat",
		"/srv":                        "one of agentrun's own folders",
		"/srv/agentrun/data/sessions": "one of agentrun's own folders",
		"/home/pat/.ssh":              "a credential store",
		"/home/pat/.aws/credentials":  "a credential store",
		"/home/pat/.config/gh":        "a credential store",
		"/proc/1/root":                "the host's kernel",
		"/sys/fs/cgroup":              "the host's kernel",
		"/dev/shm":                    "the host's kernel",
		"/dev/shm/scratch":            "",
		"/etc/localtime":              "",
		"/run/containerd/pod/shm":     "",
		"/home/pat/project":           "",
		"/home/pat/.config":           "",
		"/srv/agentrun/database":      "",
		"/procession":                 "",
	} {
		got := p.dangerOf(Source{Given: name, Path: name, Type: unix.S_IFDIR})
		if !strings.Contains(got, want) || (got == "") != (want == "") {
			t.Errorf("%s: got %q, want %q", name, got, want)
		}
	}
}

func TestReadOnlyIsBelievedOnlyWhenNoOptionUndoesIt(t *testing.T) {
	for options, want := range map[string]bool{
		"": false, "ro": true, "rro": true, "rw,ro": true, "ro,rw": false, "ro,rrw": false, "rro,rw": true, "rro,rrw": false,
	} {
		if got := isReadOnly(strings.Split(options, ",")); got != want {
			t.Errorf("%q: got %t, want %t", options, got, want)
		}
	}
}
