// Package process runs child processes so that none outlives its runner's lock.
//
// The runner never starts a script itself. It starts one supervisor, a second copy of this
// program in its own process group, which starts each script in a further group. The
// supervisor ends that group, and on Linux the descendants that have left it, when asked, when the runner's pipe closes because it was
// killed, and when the lock's expiry passes because it is frozen.
package process

import (
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// SupervisorName is the supervisor's argv[0], by which the program knows to be one.
const SupervisorName = "step-supervisor"

// The supervisor's inherited files.
const (
	requestFD = 3 + iota
	replyFD
	presenceFD
)

// Job is one process to run.
type Job struct {
	Path  string
	Args  []string // including argv[0]
	Env   []string
	Grace time.Duration // between asking it to stop and killing it
	Tail  int           // how many of its last lines to return
}

// Exit is how a job ended. By then its whole process group is gone.
type Exit struct {
	Code   int            // 128+N if signal N ended it
	Signal syscall.Signal // the signal that ended it, if any
	// Keyboard is a signal that the terminal sent while the job had it, such as Ctrl-C's.
	Keyboard syscall.Signal
	Unasked  bool   // it exited before anything asked it to
	Expired  bool   // it was stopped, or never started, because the lock ran out
	Failure  string // why it could not be started
	Tail     []byte
}

// request starts a job, stops it, or only moves its expiry.
type request struct {
	Job    *Job
	Stop   syscall.Signal
	Expiry expiry
}

// reply has one field set.
type reply struct {
	Started int // the job's process group
	Exit    *Exit
	// Shown follows the Exit of each job that had a Tail, once its output has been passed on.
	Shown bool
}

// expiry is on the system's monotonic clock, which both processes share. A duration would
// stretch by however long the runner was frozen before sending it.
type expiry struct{ Stop, Kill time.Duration }

func monotonic() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &now) // Cannot fail for this clock.
	return time.Duration(now.Nano())
}
