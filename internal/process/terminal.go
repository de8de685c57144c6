package process

import (
	"os"
	"os/signal"
	"syscall"

	"golang.org/x/sys/unix"
)

// terminal lends the controlling terminal to a job's process group, so that the job can prompt.
// The terminal's signals then go to that group alone, and a script may swallow them. To hear
// Ctrl-C all the same, the supervisor joins the group for as long as the job has the terminal.
type terminal struct {
	fd        int // -1 without a terminal
	runner    int // the runner's process group
	lent      bool
	listening bool
}

func openTerminal() *terminal {
	t := &terminal{fd: -1}
	if fd, err := unix.Open("/dev/tty", unix.O_RDWR|unix.O_CLOEXEC, 0); err == nil {
		t.fd = fd
		t.runner, _ = unix.Getpgid(os.Getppid())
	}
	return t
}

func (t *terminal) withRunner() bool {
	if t.fd < 0 {
		return false
	}
	foreground, err := unix.IoctlGetInt(t.fd, unix.TIOCGPGRP)
	return err == nil && foreground == t.runner
}

// lend brings a job to the foreground, if that is where the runner is. The supervisor joins
// the group first, so that either it or the runner hears every key. A job that reached for the
// terminal before it had it was stopped for that, and is continued.
func (t *terminal) lend(group int) {
	if t.withRunner() {
		t.lent = true
		t.listening = unix.Setpgid(0, group) == nil
		t.give(group)
		signalGroup(group, syscall.SIGCONT)
	}
}

// leave parts from the job's group, and leaves the terminal to whoever takes it.
func (t *terminal) leave() {
	if t.listening {
		_ = unix.Setpgid(0, 0)
	}
	t.lent = false
	t.listening = false
}

// reclaim gives the terminal back to the runner.
func (t *terminal) reclaim() {
	if t.lent {
		t.give(t.runner)
	}
	t.leave()
}

func (t *terminal) give(group int) {
	// From the background this needs SIGTTOU ignored. Catching it afterwards keeps scripts
	// from inheriting that.
	signal.Ignore(syscall.SIGTTOU)
	_ = unix.IoctlSetPointerInt(t.fd, unix.TIOCSPGRP, group)
	signal.Notify(make(chan os.Signal, 1), syscall.SIGTTOU)
}
