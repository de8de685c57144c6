package process

import (
	"encoding/gob"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/step-upgrade/step/internal/console"
)

const (
	// orphanGrace is the grace of a job whose runner is dead, and so cannot save anything.
	orphanGrace = 2 * time.Second
	// lingerGrace lets a helper such as tee drain before leftovers are signalled.
	lingerGrace = 100 * time.Millisecond
	// killPatience bounds the wait for a process that SIGKILL cannot reach, such as one under sudo.
	killPatience = time.Second
)

type supervisor struct {
	requests <-chan request
	replying sync.Mutex
	replies  *gob.Encoder
	queue    console.Queue // of the output that passes through the supervisor
	children chan os.Signal
	keyboard chan os.Signal
	terminal *terminal
	expiry   expiry
}

// Supervise is the whole life of a supervisor process, given its arguments after argv[0].
func Supervise(args []string) int {
	if len(args) != 2 {
		fmt.Fprintln(os.Stderr, SupervisorName+" is started by step itself")
		return 2
	}
	defer os.RemoveAll(args[0])
	syscall.CloseOnExec(requestFD)
	syscall.CloseOnExec(replyFD)
	if args[1] == "true" {
		// Scripts inherit the presence file, at a number that shells leave alone.
		if _, err := unix.FcntlInt(presenceFD, unix.F_DUPFD, 100); err == nil {
			syscall.CloseOnExec(presenceFD)
		}
	}
	adoptOrphans()
	runtime.GOMAXPROCS(1) // It only waits, and waking a second thread for each event costs more than the event.

	requests := make(chan request)
	go func() {
		defer close(requests)
		receive(os.NewFile(requestFD, "requests"), func(r request) { requests <- r })
	}()
	s := &supervisor{
		requests: requests,
		replies:  gob.NewEncoder(os.NewFile(replyFD, "replies")),
		children: make(chan os.Signal, 1),
		keyboard: make(chan os.Signal, 4),
		terminal: openTerminal(),
	}
	signal.Notify(s.children, syscall.SIGCHLD)
	// Caught rather than ignored, because scripts would inherit "ignored".
	signal.Notify(s.keyboard, append(StopSignals(), syscall.SIGQUIT, syscall.SIGTSTP, syscall.SIGTTIN, syscall.SIGTTOU, syscall.SIGPIPE)...)

	for s.requests != nil {
		select {
		case <-s.children:
			reap(0)
		case <-s.keyboard:
		case r, open := <-s.requests:
			switch {
			case !open:
				return 0
			case r.Job != nil:
				s.expiry = r.Expiry
				s.reply(reply{Exit: s.run(*r.Job)})
				if r.Job.Tail > 0 {
					shown := s.queue.Reached()
					go func() {
						<-shown
						s.reply(reply{Shown: true})
					}()
				}
			}
		}
	}
	// The runner is dead, but its log may still have a reader.
	select {
	case <-s.queue.Reached():
	case <-time.After(lastOutputPatience):
	}
	return 0
}

func (s *supervisor) reply(r reply) {
	s.replying.Lock()
	defer s.replying.Unlock()
	_ = s.replies.Encode(r)
}

// run is one job in flight.
type run struct {
	group  int
	strays strays
	exit   Exit
	ended  bool          // its first process has exited
	termAt time.Duration // when leftovers get SIGTERM
	killAt time.Duration
	asked  bool // it has had its first signal
}

const never = time.Duration(1<<63 - 1)

func (s *supervisor) run(job Job) *Exit {
	if monotonic() >= s.expiry.Stop {
		return &Exit{Expired: true}
	}
	output, err := capture(job.Tail, &s.queue)
	if err != nil {
		return &Exit{Failure: err.Error()}
	}
	strays := watchStrays()
	pid, err := syscall.ForkExec(job.Path, job.Args, &syscall.ProcAttr{Env: job.Env, Files: output.files, Sys: childAttributes()})
	if err == nil {
		s.terminal.lend(pid)
	}
	output.started()
	if err != nil {
		return &Exit{Failure: fmt.Sprintf("cannot start %s: %v", job.Path, err)}
	}
	s.reply(reply{Started: pid})

	strays.group = pid
	r := &run{group: pid, strays: strays, termAt: never, killAt: never}
	s.await(r, job.Grace)
	r.exit.Tail = output.finish()
	return &r.exit
}

// await returns once the job's whole process group is gone and, unless it succeeded, its strays too.
func (s *supervisor) await(r *run, grace time.Duration) {
	timer := time.NewTimer(never)
	defer timer.Stop()
	for {
		now := monotonic()
		if status, exited := reap(r.group); exited {
			r.finish(status, now, grace)
			s.lastKeys(r, grace)
			s.terminal.reclaim()
		}
		if r.ended && ((unix.Kill(-r.group, 0) == unix.ESRCH && !r.signalStrays(0)) || now-killPatience > r.killAt) {
			return
		}
		if now >= s.expiry.Stop && !r.exit.Expired {
			r.exit.Expired = !r.ended
			r.stop(syscall.SIGTERM, s.expiry.Kill)
		}
		if now >= r.termAt {
			r.stop(syscall.SIGTERM, r.killAt)
		}
		if now >= r.killAt {
			s.terminal.reclaim()
			signalGroup(r.group, syscall.SIGKILL)
			r.signalStrays(syscall.SIGKILL)
		}

		pause := min(s.expiry.Stop-now, 250*time.Millisecond)
		if r.asked || r.ended {
			pause = 5 * time.Millisecond
		}
		timer.Reset(pause)
		select {
		case <-s.children:
		case <-timer.C:
			if !r.asked && !r.ended {
				s.terminal.lend(r.group) // The runner may have come to the foreground.
			}
		case sig := <-s.keyboard:
			s.onKeyboard(r, sig.(syscall.Signal), grace)
		case request, open := <-s.requests:
			switch {
			case !open:
				s.requests = nil
				s.terminal.leave()
				r.stop(syscall.SIGTERM, monotonic()+min(grace, orphanGrace))
			case request.Stop != 0:
				r.stop(request.Stop, monotonic()+grace)
			default:
				s.expiry = request.Expiry
			}
		}
	}
}

// onKeyboard handles a signal that the job's group has had too, since the supervisor is in it.
func (s *supervisor) onKeyboard(r *run, sig syscall.Signal, grace time.Duration) {
	switch {
	case !s.terminal.listening || r.asked:
	case sig == syscall.SIGTSTP:
		// A suspended step would hold both the terminal and the lock, with no shell to resume it.
		signalGroup(r.group, syscall.SIGCONT)
	case sig == syscall.SIGINT || sig == syscall.SIGHUP || sig == syscall.SIGQUIT:
		r.exit.Keyboard = sig
		r.asked = true
		r.killAt = monotonic() + grace
		r.signalStrays(sig)
	}
}

// lastKeys catches a Ctrl-C that ended the job before the news of it got here.
func (s *supervisor) lastKeys(r *run, grace time.Duration) {
	if !s.terminal.listening || r.asked {
		return
	}
	// The runtime delivers pending signals in order of number, so this one comes after any key's.
	marker := make(chan os.Signal, 1)
	signal.Notify(marker, syscall.SIGUSR2)
	defer signal.Stop(marker)
	if unix.Kill(os.Getpid(), syscall.SIGUSR2) == nil {
		<-marker
	}
	for len(s.keyboard) > 0 {
		s.onKeyboard(r, (<-s.keyboard).(syscall.Signal), grace)
	}
	if r.exit.Signal == syscall.SIGINT {
		r.exit.Keyboard = syscall.SIGINT
	}
}

func (r *run) stop(sig syscall.Signal, killAt time.Duration) {
	r.killAt = min(r.killAt, killAt)
	r.termAt = never
	if !r.asked {
		r.asked = true
		signalGroup(r.group, sig)
		signalGroup(r.group, syscall.SIGCONT)
		r.signalStrays(sig)
	}
}

// signalStrays reports whether there are any to end. Those of a job that succeeded are daemons that it meant to leave.
func (r *run) signalStrays(sig syscall.Signal) bool {
	succeeded := r.ended && r.exit.Unasked && r.exit.Code == 0 && r.exit.Keyboard == 0
	return !succeeded && r.strays.signal(sig)
}

func (r *run) finish(status unix.WaitStatus, now, grace time.Duration) {
	r.ended = true
	r.exit.Code = exitCode(status)
	r.exit.Unasked = !r.asked
	if status.Signaled() {
		r.exit.Signal = status.Signal()
	}
	r.termAt = now + lingerGrace
	r.killAt = min(r.killAt, now+lingerGrace+grace)
}

func exitCode(status unix.WaitStatus) int {
	if status.Signaled() {
		return 128 + int(status.Signal())
	}
	return status.ExitStatus()
}

// reap collects every child that has exited, and reports on the one with the given pid.
func reap(pid int) (status unix.WaitStatus, exited bool) {
	for {
		var ws unix.WaitStatus
		child, err := unix.Wait4(-1, &ws, unix.WNOHANG|unix.WUNTRACED, nil)
		switch {
		case err == unix.EINTR:
		case child <= 0:
			return status, exited
		case ws.Stopped():
			// The supervisor's answer to Ctrl-Z can reach a job before the key's own signal does.
			if child == pid && ws.StopSignal() == unix.SIGTSTP {
				signalGroup(pid, syscall.SIGCONT)
			}
		case child == pid:
			status = ws
			exited = true
		}
	}
}

func signalGroup(group int, sig syscall.Signal) { _ = unix.Kill(-group, sig) }
