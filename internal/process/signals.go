package process

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"sync/atomic"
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

// RunAsInit does the work of a container's process 1: it runs this program again as its
// child, forwards stop signals to it, reaps every orphan, and returns the child's exit code.
func RunAsInit() (int, error) {
	program, err := executable()
	if err != nil {
		return 0, err
	}
	stops := make(chan os.Signal, 4)
	children := make(chan os.Signal, 1)
	signal.Notify(stops, StopSignals()...)
	signal.Notify(children, syscall.SIGCHLD)
	pid, err := syscall.ForkExec(program, os.Args, &syscall.ProcAttr{Env: os.Environ(), Files: []uintptr{0, 1, 2}})
	if err != nil {
		return 0, err
	}
	for {
		select {
		case sig := <-stops:
			_ = unix.Kill(pid, sig.(syscall.Signal))
		case <-children:
			if status, exited := reap(pid); exited {
				return exitCode(status), nil
			}
		}
	}
}

func exitCode(status unix.WaitStatus) int {
	if status.Signaled() {
		return 128 + int(status.Signal())
	}
	return status.ExitStatus()
}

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
