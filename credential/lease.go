package credential

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"github.com/agentrun/agentrun/audit"
	"github.com/agentrun/agentrun/internal/filelock"
	"github.com/agentrun/agentrun/policy"
)

// lease is the path of a folder that holds one minted value, and the terms
// on which to revoke it.
type lease string

func (l lease) termsPath() string { return filepath.Join(string(l), "terms") }
func (l lease) valuePath() string { return filepath.Join(string(l), "value") }

// terms are all that a revocation needs, since it may run when the container
// and its policy are long gone.
type terms struct {
	Credential  string       `json:"credential"`
	Revoke      []string     `json:"revoke,omitempty"`
	Environment []string     `json:"environment"`
	DataDir     string       `json:"data_dir"`
	Origin      audit.Origin `json:"origin"`
}

func (t terms) record(field string, decision audit.Decision, reason string) error {
	return audit.Append(t.DataDir, audit.Record{
		Origin: t.Origin, Event: audit.Credential, Decision: decision,
		Rule: "credentials.from." + field, Credential: t.Credential, Reason: reason,
	})
}

// mint runs a credential's command, and returns what it printed.
func (v vault) mint(credential policy.Credential, request Request) ([]byte, error) {
	l := lease(v.path(leasesFolder, credential.Name))
	t := terms{
		Credential:  credential.Name,
		Revoke:      credential.From.Revoke,
		Environment: commandEnvironment(credential.Name, request),
		DataDir:     request.DataDir,
		Origin:      request.Origin,
	}
	if err := os.Mkdir(string(l), 0o700); err != nil {
		return nil, err
	}
	if err := save(l.termsPath(), t); err != nil {
		return nil, err
	}
	// The command writes straight into the lease, and inherits this lock. If
	// this process is killed meanwhile, the value is still found and revoked.
	output, err := os.OpenFile(l.valuePath(), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return nil, err
	}
	defer output.Close()
	if err := unix.Flock(int(output.Fd()), unix.LOCK_EX); err != nil {
		return nil, err
	}
	complaint, err := run(context.Background(), credential.From.Command, t.Environment, nil, output)
	// A daemon that the command left behind would keep the lock otherwise.
	_ = unix.Flock(int(output.Fd()), unix.LOCK_UN)

	printed, readErr := readValue(l.valuePath())
	if err == nil {
		return printed, errors.Join(readErr, t.record("command", audit.Allow, "minted"))
	}
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.Exited() {
		// The command itself says that it minted nothing.
		_ = output.Truncate(0)
	}
	err = explain(credential.From.Command, err, complaint, printed)
	return nil, errors.Join(err, t.record("command", audit.Fail, "not minted: "+err.Error()))
}

// end revokes the lease's value, if there is one, and removes the lease.
func (l lease) end(ctx context.Context) error {
	t, err := load[terms](l.termsPath())
	if ignoreAbsent(err) != nil {
		return err
	}
	if len(t.Revoke) > 0 {
		if err := l.revoke(ctx, t); err != nil {
			return err
		}
	}
	return os.RemoveAll(string(l))
}

func (l lease) revoke(ctx context.Context, t terms) error {
	if err := l.awaitMint(ctx); err != nil {
		return err
	}
	printed, err := readValue(l.valuePath())
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, errTooLong) || err == nil && len(bytes.TrimSpace(printed)) == 0 {
		return nil
	} else if err != nil {
		return err
	}
	input, err := os.Open(l.valuePath())
	if err != nil {
		return err
	}
	defer input.Close()
	// The audit log's failure must not make a revocation run twice.
	if complaint, err := run(ctx, t.Revoke, t.Environment, input, nil); err != nil {
		err = explain(t.Revoke, err, complaint, printed)
		_ = t.record("revoke", audit.Fail, "not revoked, and will be tried again: "+err.Error())
		return fmt.Errorf("%w: %q: %w", errUnrevoked, t.Credential, err)
	}
	_ = t.record("revoke", audit.Allow, "revoked")
	return nil
}

// awaitMint gives a command that outlived its killed parent the time to finish.
func (l lease) awaitMint(ctx context.Context) error {
	for deadline := time.Now().Add(timeLimit); time.Now().Before(deadline) && ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
		lock, err := filelock.Open(l.valuePath(), unix.LOCK_SH|unix.LOCK_NB)
		if err == nil {
			return lock.Close()
		} else if !errors.Is(err, unix.EWOULDBLOCK) {
			return ignoreAbsent(err)
		}
	}
	return ctx.Err()
}
