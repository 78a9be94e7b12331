//go:build !cgo || !seccomp

package seccomp

import (
	"strings"
	"testing"

	"github.com/agentrun/agentrun/policy"
)

func TestABuildWithoutTheTagNamesIt(t *testing.T) {
	_, err := plan(t, policy.Process{}, nil).Compile(Options{})
	if err == nil || !strings.Contains(err.Error(), "-tags seccomp") {
		t.Errorf("got %v", err)
	}
}
