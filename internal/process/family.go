package process

import (
	"os/exec"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// This file starts processes that are to be killed without warning, as when their machine dies.

// Detached is for a process that has no terminal, and hears none of its signals. On Linux it dies with this one.
func Detached() *syscall.SysProcAttr {
	attributes := childAttributes()
	attributes.Setpgid = false
	attributes.Setsid = true
	return attributes
}

// Self prepares this very program to run detached, under another name.
func Self(name string, args ...string) (*exec.Cmd, error) {
	program, err := executable()
	adoptOrphans()
	return &exec.Cmd{Path: program, Args: append([]string{name}, args...), SysProcAttr: Detached()}, err
}

// KillFamily kills a child and, on Linux, all other descendants but the spared ones. It freezes them first, so that none
// reacts to the end of another. The caller reaps the child.
func KillFamily(child *exec.Cmd, spared []int) {
	skip := map[int]bool{}
	frozen := map[int]bool{}
	for _, pid := range spared {
		skip[pid] = true
	}
	_ = child.Process.Signal(syscall.SIGSTOP)
	found := true
	for found {
		found = false
		for _, p := range descendants(skip) {
			if !frozen[p.pid] {
				frozen[p.pid] = true
				found = true
				_ = unix.Kill(p.pid, syscall.SIGSTOP)
			}
		}
	}
	_ = child.Process.Kill()
	for pid := range frozen {
		_ = unix.Kill(pid, syscall.SIGKILL)
	}
	start := time.Now()
	for len(frozen) > 0 && len(descendants(skip)) > 0 && time.Since(start) < killPatience {
		time.Sleep(time.Millisecond)
	}
	for pid := range frozen {
		if pid != child.Process.Pid {
			_, _ = unix.Wait4(pid, nil, unix.WNOHANG, nil)
		}
	}
}
