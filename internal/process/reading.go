package process

import (
	"context"
	"errors"
	"sync/atomic"
	"time"
)

// Reading marks the times at which a command only reads files. A read cannot be cancelled, and a dead network disk may never end it.
type Reading struct{ depth atomic.Int32 }

// Begin marks such a time, until end is called. It does nothing for nil.
func (r *Reading) Begin() (end func()) {
	if r == nil {
		return func() {}
	}
	r.depth.Add(1)
	return func() { r.depth.Add(-1) }
}

// OnStuck calls leave if the command is still reading a second after a signal has ended ctx.
func (r *Reading) OnStuck(ctx context.Context, leave func(*SignalError)) {
	context.AfterFunc(ctx, func() {
		time.Sleep(time.Second)
		if signal, signalled := errors.AsType[*SignalError](context.Cause(ctx)); signalled && r.depth.Load() > 0 {
			leave(signal)
		}
	})
}
