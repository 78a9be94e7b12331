package inspect

import (
	"context"
	"sync/atomic"
	"time"
)

// halfCloseSilence is how long a server may stay silent once the client has
// stopped sending. Until the gate writes, that client may just as well be gone.
const halfCloseSilence = 2 * time.Minute

// progress notes that bytes of a response have passed.
type progress struct{ made atomic.Bool }

func (p *progress) Write(data []byte) (int, error) {
	p.made.Store(true)
	return len(data), nil
}

// surviveHalfClose returns a context for an HTTP/1 request. net/http cancels
// its own at the client's EOF, but nc and the like then wait for the response.
func surviveHalfClose(request, connection context.Context, response *progress) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(request))
	stopConnection := context.AfterFunc(connection, cancel)
	stopRequest := context.AfterFunc(request, func() {
		defer cancel()
		for moving := true; moving; moving = response.made.Swap(false) {
			select {
			case <-ctx.Done():
				return
			case <-time.After(halfCloseSilence):
			}
		}
	})
	return ctx, func() {
		stopConnection()
		stopRequest()
		cancel()
	}
}
