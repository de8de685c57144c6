package process

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// StopSignals are the signals that stop a run. Under nohup, SIGHUP is not one of them.
func StopSignals() []os.Signal {
	if signal.Ignored(syscall.SIGHUP) {
		return []os.Signal{syscall.SIGINT, syscall.SIGTERM}
	}
	return []os.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP}
}

// SignalName is a name such as SIGTERM.
func SignalName(sig syscall.Signal) string {
	if name := unix.SignalName(sig); name != "" {
		return name
	}
	return fmt.Sprintf("signal %d", sig)
}

// SignalError is the cause with which a context ends when this process is signalled.
type SignalError struct {
	Signal syscall.Signal
	// Again is closed by a further signal. It may be nil.
	Again <-chan struct{}
}

func (e *SignalError) Error() string { return "stopped by " + SignalName(e.Signal) }

// echoTime is how long a signal is taken for the first one again, as when it reaches both a process and its group.
const echoTime = 500 * time.Millisecond

// WithSignals returns a context that the first stop signal ends, with a [SignalError].
// Later ones end only an undo: GitHub Actions follows SIGINT with SIGTERM.
func WithSignals(parent context.Context) context.Context {
	ctx, cancel := context.WithCancelCause(parent)
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, StopSignals()...)
	// A reader of our output that goes away must not kill a run between a step and its checkpoint.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	go func() {
		again := make(chan struct{})
		cancel(&SignalError{Signal: (<-signals).(syscall.Signal), Again: again})
		first := time.Now()
		for time.Since(first) < echoTime {
			<-signals
		}
		close(again)
	}()
	return ctx
}
