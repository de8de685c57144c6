package process

import (
	"os"
	"os/signal"
	"syscall"

	"golang.org/x/sys/unix"
)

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
