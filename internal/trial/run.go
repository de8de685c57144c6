package trial

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/clock"
	"github.com/step-upgrade/step/internal/process"
	"github.com/step-upgrade/step/internal/steps"
	"github.com/step-upgrade/step/internal/trial/compare"
	"github.com/step-upgrade/step/internal/trial/server"
)

// This file runs one process, watches what it does, and kills it at the right moment.

// finalizerTime is how long after the last write the simulated controllers remove operators' finalizers.
const finalizerTime = 2 * time.Second

// kill says when a run is killed: after a write of a step, counted from 1, or else once that step has finished.
// The zero value is never.
type kill struct {
	chosen func(notice) bool
	write  int
	// early has it killed before its first write gets to the cluster.
	early bool
	// limit, if set, is how long the run may take. It has then failed.
	limit time.Duration
	// afterStep, if set, is called while the run waits at the end of each step that has succeeded.
	afterStep func(*stepRun) error
}

func (k kill) hits(n notice) bool { return k.chosen != nil && k.chosen(n) }

// stepRun is what one step did in a run.
type stepRun struct {
	notice // its last
	writes []server.Write
	// changes are set only in a run that is traced.
	changes []compare.Difference
}

// run is one process.
type run struct {
	steps  []*stepRun
	killed bool
	// finished is set if it was killed at the end of a step.
	finished bool
	failure  *Failure

	*sandbox
	at   kill
	cmd  *exec.Cmd
	once sync.Once
	mu   sync.Mutex
	open *stepRun // the step in flight
	// stopped is the last step or hook that failed, with the part of the log that it wrote.
	stopped  notice
	from, to int64
	written  time.Time
	overdue  bool
	fault    error // of the test itself
}

func (r *run) step(id steps.ID) *stepRun {
	if i := slices.IndexFunc(r.steps, func(s *stepRun) bool { return s.Step == id }); i >= 0 {
		return r.steps[i]
	}
	return nil
}

// launch runs step with a command line, until it ends or is killed. Its error is a fault of the test, and not of the run.
func (sb *sandbox) launch(ctx context.Context, m mode, at kill, args ...string) (*run, error) {
	m.NoControllers = sb.server != nil
	m.NoClusterValues = sb.NoClusterValues
	m.Moved = sb.moved
	m.Packed = sb.packedCopy()
	encoded, _ := json.Marshal(m)
	cmd, err := process.Self(RunnerName, append([]string{string(encoded), "--output", "json", "--wait", "1m"}, args...)...)
	if err != nil {
		return nil, err
	}
	r := &run{sandbox: sb, at: at, cmd: cmd}
	err = r.execute(ctx)
	if sb.server != nil {
		err = cmp.Or(sb.server.Err(), err)
	}
	return r, cmp.Or(context.Cause(ctx), err, r.fault)
}

// launchScript runs a script outside any upgrade.
func (sb *sandbox) launchScript(ctx context.Context, path string, variables ...string) (*Failure, error) {
	program, args, err := process.Command(sb.copy.Path(path), sb.searchPath)
	if err != nil {
		return nil, &steps.Problem{Path: path, Text: err.Error()}
	}
	r := &run{sandbox: sb, cmd: &exec.Cmd{Path: program, Args: args, Env: variables, Stdout: sb.log, SysProcAttr: process.Detached()}}
	r.stopped.Path = path
	err = r.execute(ctx)
	return r.failure, cmp.Or(context.Cause(ctx), err, r.fault)
}

func (r *run) execute(ctx context.Context) error {
	notices, theirNotices, err1 := os.Pipe()
	theirAnswers, answers, err2 := os.Pipe()
	result, err3 := os.Create(filepath.Join(r.dir, "result.json"))
	for _, f := range []*os.File{notices, theirNotices, theirAnswers, answers, result} {
		defer f.Close()
	}
	if err := errors.Join(err1, err2, err3); err != nil {
		return err
	}
	r.cmd.Dir = r.copy.Workdir
	r.cmd.Env = append(r.cmd.Env, r.environ...)
	r.cmd.Stderr = r.log
	if r.cmd.Stdout == nil {
		r.cmd.Stdout = result
		r.cmd.ExtraFiles = []*os.File{theirNotices, theirAnswers}
	}

	start := r.logSize()
	r.proxy.Open(server.Observer{Before: r.beforeWrite, After: func(w server.Write) { r.afterWrite(ctx, w) }})
	if err := r.cmd.Start(); err != nil {
		return err
	}
	_ = theirNotices.Close()
	go r.listen(notices, answers)
	running, ended := context.WithCancel(ctx)
	defer context.AfterFunc(running, r.stop)()
	var helpers sync.WaitGroup
	helpers.Go(func() { r.beat(running, start) })
	helpers.Go(func() { r.finishDeletions(ctx, running) })
	if r.at.limit > 0 {
		defer time.AfterFunc(r.at.limit, r.giveUp).Stop()
	}
	exit := r.cmd.Wait()
	ended()
	r.stop() // It may have left daemons.
	r.proxy.BetweenWrites(func() {})
	helpers.Wait()

	r.mu.Lock()
	defer r.mu.Unlock()
	if exit != nil && r.overdue {
		exit = fmt.Errorf("it had not ended after %s", r.at.limit.Round(time.Second))
	}
	if exit != nil && !r.killed {
		r.failure = r.whyFailed(exit, result.Name(), start)
	}
	return nil
}

func (r *run) giveUp() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.overdue = true
	r.stop()
}

func (r *run) finishDeletions(ctx, running context.Context) {
	for r.server != nil && clock.Sleep(running, finalizerTime/4) == nil {
		r.proxy.BetweenWrites(func() {
			r.mu.Lock()
			defer r.mu.Unlock()
			if !r.written.IsZero() && time.Since(r.written) > finalizerTime {
				r.written = time.Time{}
				r.fault = cmp.Or(r.fault, r.server.FinishDeletions(ctx))
			}
		})
	}
}

// stop kills the process and all that it has started. It does so once, as later processes are another run's.
func (r *run) stop() {
	r.once.Do(func() {
		r.proxy.Shut()
		process.KillFamily(r.cmd, r.spared())
	})
}

func (r *run) listen(notices io.Reader, answers io.Writer) {
	decoder := json.NewDecoder(notices)
	for {
		var n notice
		if decoder.Decode(&n) != nil || !r.note(n) {
			return
		}
		_, _ = answers.Write([]byte{0})
	}
}

// note reports whether the run may go on.
func (r *run) note(n notice) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	n.Path = r.copy.AsCallers(n.Path)
	// An undo or a hook may follow the failure that counts.
	counts := !r.stopped.Failed || (n.Hook == "" && n.Step == r.stopped.Step)
	switch {
	case counts && n.Ended:
		r.stopped = n
		r.to = r.logSize()
	case counts:
		r.stopped = n
		r.from = r.logSize()
	}
	if n.Hook != "" {
		return true
	}
	r.open = r.step(n.Step)
	if r.open == nil {
		r.open = new(stepRun)
		r.steps = append(r.steps, r.open)
	}
	r.open.notice = n
	if !n.Ended {
		return true
	}
	if r.at.afterStep != nil && !n.Failed {
		r.fault = cmp.Or(r.fault, r.at.afterStep(r.open))
	}
	r.open = nil
	if r.at.hits(n) && !n.Failed {
		r.killed = true
		r.finished = true
		r.stop()
	}
	return !r.killed
}

func (r *run) beforeWrite(w server.Write) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.at.early && r.open != nil && r.at.hits(r.open.notice) && !r.isRecord(w) {
		r.killed = true
		r.open.writes = []server.Write{w}
		r.stop()
	}
}

// afterWrite hears of a write before its client does.
func (r *run) afterWrite(ctx context.Context, w server.Write) {
	if r.isRecord(w) {
		return
	}
	var err error
	if r.server != nil {
		err = r.server.RunControllers(ctx)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.written = time.Now()
	r.fault = cmp.Or(r.fault, err)
	if err != nil {
		r.stop()
	} else if r.open != nil {
		r.open.writes = append(r.open.writes, w)
		if r.at.hits(r.open.notice) && r.at.write == len(r.open.writes) {
			r.killed = true
			r.stop()
		}
	}
}

// outputsAfter adds those of the steps that have finished to earlier ones.
func (r *run) outputsAfter(earlier map[steps.ID]checkpoint.Outputs) map[steps.ID]checkpoint.Outputs {
	all := map[steps.ID]checkpoint.Outputs{}
	maps.Copy(all, earlier)
	for _, s := range r.steps {
		all[s.Step] = s.Outputs
	}
	return all
}
