package script

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"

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

// WithSignals returns a context that the first stop signal ends, with a [SignalError].
// Later ones count as the same request: GitHub Actions follows SIGINT with SIGTERM.
func WithSignals(parent context.Context) context.Context {
	ctx, cancel := context.WithCancelCause(parent)
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, StopSignals()...)
	// A reader of our output that goes away must not kill a run between a step and its checkpoint.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	go func() { cancel(&SignalError{Signal: (<-signals).(syscall.Signal)}) }()
	return ctx
}

// RunAsInit does the work of a container's process 1: it runs this program again as its
// child, forwards stop signals to it, reaps every orphan, and returns the child's exit code.
func RunAsInit() (int, error) {
	program, err := executable()
	if err != nil {
		return 0, err
	}
	stops, children := make(chan os.Signal, 4), make(chan os.Signal, 1)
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
