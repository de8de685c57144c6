package process

import (
	"context"
	"errors"
	"os/exec"
	"syscall"
)

// This file starts processes that stop in good order when this one stops.

// Follower prepares this very program to run under another name, with no terminal. On Linux it gets SIGTERM if this one dies.
func Follower(name string, args ...string) (*exec.Cmd, error) {
	program, err := executable()
	return &exec.Cmd{Path: program, Args: append([]string{name}, args...), SysProcAttr: followerAttributes()}, err
}

// Follow waits for a follower, and passes on the signal that ends ctx, and the next one.
func Follow(ctx context.Context, cmd *exec.Cmd) error {
	ended := make(chan struct{})
	defer close(ended)
	stop := context.AfterFunc(ctx, func() {
		// A signal fails only for a process that has ended.
		signal, signalled := errors.AsType[*SignalError](context.Cause(ctx))
		if !signalled {
			_ = cmd.Process.Signal(syscall.SIGTERM)
			return
		}
		_ = cmd.Process.Signal(signal.Signal)
		select {
		case <-signal.Again:
			_ = cmd.Process.Signal(signal.Signal)
		case <-ended:
		}
	})
	defer stop()
	return cmd.Wait()
}
