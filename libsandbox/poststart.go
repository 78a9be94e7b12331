package libsandbox

import (
	"errors"

	"github.com/opencontainers/runc/libcontainer/configs"
)

// takePoststartHooks keeps libcontainer from running these hooks itself. They
// may call the runtime, and must find the container's lock free.
func (l *launch) takePoststartHooks(config *configs.Config) {
	l.poststart = configs.Hooks{configs.Poststart: config.Hooks[configs.Poststart]}
	delete(config.Hooks, configs.Poststart)
}

// runPoststartHooks runs them at the end of create, as runc 1.5 does.
func (l *launch) runPoststartHooks(process *Process) error {
	if len(l.poststart[configs.Poststart]) == 0 {
		return nil
	}
	state, err := l.sandbox.container.OCIState()
	if err == nil {
		err = l.poststart.Run(configs.Poststart, state)
	}
	if err != nil {
		process.Kill()
		return errors.Join(err, l.sandbox.Delete(true))
	}
	return nil
}
