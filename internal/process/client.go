package process

import (
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"math"
	"os"
	"os/exec"
	"strconv"
	"sync"
	"syscall"
	"time"

	"github.com/step-upgrade/step/internal/console"
)

// Supervisor is the runner's end of a supervisor process.
type Supervisor struct {
	process *exec.Cmd
	pipe    *os.File
	replies chan reply
	console *console.Queue

	mu       sync.Mutex
	requests *gob.Encoder
	expiry   expiry
	running  bool
	unshown  []chan struct{} // one for each job whose output the supervisor may still hold; closed once it does not
}

// Options configure a supervisor.
type Options struct {
	Stdin, Stdout, Stderr *os.File
	Presence              *Presence // optional
	// Console is made to wait for output that passes through the supervisor.
	Console *console.Queue
	// Scratch is a folder that the supervisor removes as it exits, even if the runner was killed.
	Scratch string
}

// Start starts a supervisor. It runs nothing until it has been given an expiry.
func Start(o Options) (*Supervisor, error) {
	program, err := executable()
	if err != nil {
		return nil, err
	}
	theirRequests, requests, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer theirRequests.Close()
	replies, theirReplies, err := os.Pipe()
	if err != nil {
		return nil, errors.Join(err, requests.Close())
	}
	defer theirReplies.Close()

	process := &exec.Cmd{
		Path:  program,
		Args:  []string{SupervisorName, o.Scratch, strconv.FormatBool(o.Presence != nil)},
		Stdin: o.Stdin, Stdout: o.Stdout, Stderr: o.Stderr,
		ExtraFiles:  []*os.File{theirRequests, theirReplies},
		SysProcAttr: &syscall.SysProcAttr{Setpgid: true},
	}
	if o.Presence != nil {
		process.ExtraFiles = append(process.ExtraFiles, o.Presence.file)
	}
	adoptOrphans() // Should the supervisor be killed, its job can still be found.
	if err := process.Start(); err != nil {
		return nil, errors.Join(fmt.Errorf("cannot start the supervisor of scripts: %w", err), requests.Close(), replies.Close())
	}
	s := &Supervisor{process: process, pipe: requests, requests: gob.NewEncoder(requests), replies: make(chan reply, 2), console: o.Console}
	go func() {
		receive(replies, s.take)
		close(s.replies)
		s.markShown(math.MaxInt)
	}()
	return s, nil
}

func (s *Supervisor) take(r reply) {
	if r.Shown {
		s.markShown(1)
	} else {
		s.replies <- r
	}
}

// markShown lets the console go on past that many of the jobs that it waits for.
func (s *Supervisor) markShown(jobs int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for ; jobs > 0 && len(s.unshown) > 0; jobs-- {
		close(s.unshown[0])
		s.unshown = s.unshown[1:]
	}
}

// receive decodes messages until the other process is gone.
func receive[T request | reply](pipe *os.File, take func(T)) {
	defer pipe.Close()
	decoder := gob.NewDecoder(pipe)
	for {
		var message T
		if decoder.Decode(&message) != nil {
			return
		}
		take(message)
	}
}

// send drops errors: a supervisor that is gone shows as the end of its replies. Every request carries the expiry.
func (s *Supervisor) send(r request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.running = s.running || r.Job != nil
	if s.running {
		r.Expiry = s.expiry
		_ = s.requests.Encode(r)
	}
}

// Extend sets when a job is asked to stop and when it is killed, unless extended again.
func (s *Supervisor) Extend(stop, kill time.Time) {
	now := monotonic() // Read first, so that a pause right here can only shorten the time.
	s.mu.Lock()
	s.expiry = expiry{Stop: now + time.Until(stop), Kill: now + time.Until(kill)}
	s.mu.Unlock()
	s.send(request{})
}

func (s *Supervisor) markIdle() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.running = false
}

// Run runs a job to its end. When ctx ends, the job gets the signal that ended it, or
// SIGTERM, and is killed after its grace.
func (s *Supervisor) Run(ctx context.Context, job Job) (Exit, error) {
	shown := make(chan struct{})
	if job.Tail > 0 {
		s.mu.Lock()
		s.unshown = append(s.unshown, shown)
		s.mu.Unlock()
	}
	s.send(request{Job: &job})
	defer s.markIdle()
	group := 0
	cancelled := ctx.Done()
	for {
		select {
		case <-cancelled:
			cancelled = nil
			signal := syscall.SIGTERM
			if cause, ok := errors.AsType[*SignalError](context.Cause(ctx)); ok {
				signal = cause.Signal
			}
			s.send(request{Stop: signal})
		case r, open := <-s.replies:
			switch {
			case !open:
				s.killOrphans(group)
				return Exit{}, errors.New("its supervisor process was killed")
			case r.Exit != nil:
				if job.Tail > 0 {
					s.console.After(shown)
				}
				return *r.Exit, nil
			}
			group = r.Started
		}
	}
}

// killOrphans ends what a dead supervisor left. The group is 0 if it died before it could name the job's.
func (s *Supervisor) killOrphans(group int) {
	if s.process.ProcessState != nil {
		return
	}
	if group != 0 {
		signalGroup(group, syscall.SIGKILL)
	}
	// Its pipe closes before its children pass to this process.
	s.Close()
	// One sweep misses what starts during it.
	start := time.Now()
	for (strays{}).signal(syscall.SIGKILL) && time.Since(start) < killPatience {
		time.Sleep(time.Millisecond)
	}
}

// Close ends the supervisor. No job may be running, so it has nothing to finish.
func (s *Supervisor) Close() {
	_ = s.process.Process.Kill()
	_ = s.process.Wait()
	_ = s.pipe.Close()
}
