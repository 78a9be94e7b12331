//go:build !cgo || !seccomp

package seccomp

import (
	"errors"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/net/bpf"
)

var errNoLibrary = errors.New(`this agentrun was built without seccomp: install libseccomp's headers and build it again, with cgo and "-tags seccomp"`)

func libraryVersion() (string, error) { return "", errNoLibrary }

func (abi) number(string) (int, bool) { return -1, false }

func assemble([]specs.LinuxSyscall, action, ...specs.Arch) ([]bpf.Instruction, error) {
	return nil, errNoLibrary
}
