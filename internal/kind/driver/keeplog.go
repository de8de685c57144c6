package driver

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/step-upgrade/step/internal/checkpoint/lock"
	"github.com/step-upgrade/step/internal/process"
	"github.com/step-upgrade/step/internal/progress"
	"github.com/step-upgrade/step/internal/steps"
)

const (
	keepLogTimeout = 5 * time.Second
	// After a signal, most of the little time left is the checkpoint's.
	keepLogTimeoutAfterSignal = time.Second
)

// afterwards is a context for a last request about an attempt that has stopped.
func afterwards(ctx context.Context) (context.Context, context.CancelFunc) {
	limit := keepLogTimeout
	if errors.As(context.Cause(ctx), new(*process.SignalError)) {
		limit = keepLogTimeoutAfterSignal
	}
	return context.WithTimeout(context.WithoutCancel(ctx), limit)
}

// keepLog stores the last lines of a step that has stopped, and notes in its result how that went.
func (o Options) keepLog(ctx context.Context, lease *lock.Lease, id steps.ID, tail []byte, result *Result) {
	err := errors.New("its runner had lost the lock")
	if lease.MayWrite() {
		ctx, cancel := afterwards(ctx)
		defer cancel()
		err = o.Logs.KeepLog(ctx, id, tail)
	}
	if result.Logged = err == nil; err != nil {
		result.LogError = err.Error()
		o.Progress.Emit(progress.Warning{Text: fmt.Sprintf("the last lines of %s were not kept: %v", id, err)})
	}
}
