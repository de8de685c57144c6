// Package script is the driver of scripts and hooks. It runs them on this machine, under a supervisor.
package script

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"runtime"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/step-upgrade/step/internal/change"
	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/checkpoint/lock"
	"github.com/step-upgrade/step/internal/kind/driver"
	"github.com/step-upgrade/step/internal/process"
	"github.com/step-upgrade/step/internal/progress"
	"github.com/step-upgrade/step/internal/steps"
)

// Driver implements [driver.Driver].
type Driver struct {
	driver.Options
	scratch    scratch
	supervisor *process.Supervisor
	lease      *lock.Lease
}

// New makes the driver.
func New(env *driver.Env) *Driver { return &Driver{Options: env.Options} }

// Check reports the scripts that could not be started.
func (d *Driver) Check(release *steps.Release, list []steps.Step) error {
	var problems steps.Problems
	for _, s := range list {
		problems.Add(d.check(s.Path, driver.Attempt{Release: release, Step: s}))
	}
	return problems.Err()
}

// CheckHooks is Check for the hooks.
func (d *Driver) CheckHooks(release *steps.Release) error {
	var problems steps.Problems
	problems.Add(d.Settings.CheckHookOptions(release))
	for _, hook := range slices.Sorted(maps.Keys(d.Settings.Hooks)) {
		if path := d.Settings.Hooks[hook]; path != "" {
			problems.Add(d.check(path, driver.Attempt{Release: release, Task: progress.Task{Hook: hook}}))
		}
	}
	return problems.Err()
}

// check reports a script that could not be started.
func (d *Driver) check(path string, a driver.Attempt) error {
	a.Upgrade = &checkpoint.Upgrade{}
	env, err := d.environment(a)
	if err == nil {
		_, _, err = process.Command(path, env["PATH"])
	}
	if _, located := errors.AsType[*fs.PathError](err); err != nil && !located {
		return &steps.Problem{Path: path, Text: err.Error()}
	}
	return err
}

// Preflight has each shell script read by its own shell, which runs none of it.
func (d *Driver) Preflight(ctx context.Context, list []driver.Attempt) (findings []steps.Finding, err error) {
	checked := map[steps.Digest]bool{}
	list = slices.DeleteFunc(slices.Clone(list), func(a driver.Attempt) bool {
		again := checked[a.Step.Digest]
		checked[a.Step.Digest] = true
		return again
	})
	var group errgroup.Group
	group.SetLimit(runtime.NumCPU())
	faults := make([]string, len(list))
	for i, a := range list {
		a.Upgrade = &checkpoint.Upgrade{}
		if env, err := d.environment(a); err == nil {
			group.Go(func() error {
				faults[i] = process.SyntaxError(ctx, a.Step.Path, env["PATH"])
				return nil
			})
		}
	}
	_ = group.Wait()
	for i, fault := range faults {
		if fault != "" {
			problem := &steps.Problem{Path: list[i].Step.Path, Text: "its shell rejects it: " + fault}
			findings = append(findings, steps.Finding{Problem: problem, Fatal: !list[i].FollowsPrepare})
		}
	}
	return findings, context.Cause(ctx)
}

// Bind starts the supervisor, and keeps it told of the lease's expiry, if there is a lease.
func (d *Driver) Bind(lease *lock.Lease) error {
	if d.supervisor == nil {
		if err := d.start(); err != nil {
			return err
		}
	}
	d.lease = lease
	if lease == nil {
		never := time.Now().AddDate(10, 0, 0)
		d.supervisor.Extend(never, never)
		return nil
	}
	lease.OnExtend(func(e lock.Expiry) { d.supervisor.Extend(e.Stop, e.Kill) })
	return nil
}

func (d *Driver) start() (err error) {
	if d.scratch, err = newScratch(); err != nil {
		return err
	}
	d.supervisor, err = process.Start(process.Options{
		Stdin:    d.Stdin,
		Stdout:   d.Stdout,
		Stderr:   d.Stderr,
		Console:  d.Console,
		Presence: d.Presence(),
		Scratch:  string(d.scratch),
	})
	return err
}

// Close ends the supervisor, and removes the scripts' copies of the credentials and values.
func (d *Driver) Close() {
	if d.supervisor != nil {
		d.supervisor.Close()
	}
	if d.scratch != "" {
		_ = os.RemoveAll(string(d.scratch))
	}
}

// Preview has nothing to show: only running a script tells what it does.
func (d *Driver) Preview(context.Context, driver.Attempt) ([]change.Change, error) { return nil, nil }

// Run implements [driver.Driver].
func (d *Driver) Run(ctx context.Context, a driver.Attempt) driver.Result {
	job, err := d.job(a)
	if err == nil {
		err = d.resetScratch(a.Release.Home(a.Step))
	}
	if err != nil {
		return driver.Result{Failure: err, NotLaunched: true}
	}
	if d.Cluster != nil {
		defer d.Cluster.ShareLogin(d.scratch.path(kubeconfigFile))()
	}
	// The script writes to the streams itself. Where its output is enclosed, the opening has to be out before that.
	if d.Enclose == nil {
		d.Console.FlushBriefly(ctx)
	} else if !d.Console.Flush(ctx) {
		return driver.Result{Failure: context.Cause(ctx), NotLaunched: true}
	}
	exit, err := d.supervisor.Run(ctx, job)
	result := driver.Result{Exit: exit.Code, InTime: exit.Unasked, NotLaunched: exit.Failure != ""}
	switch {
	case err != nil:
		result.Interruption = err
	case exit.Expired:
		result.Interruption = cmp.Or(d.lease.Err(), error(&lock.LostError{Why: "it was not renewed in time"}))
	case exit.Keyboard != 0:
		result.Interruption = &process.SignalError{Signal: exit.Keyboard}
	case exit.Failure != "":
		result.Failure = errors.New(exit.Failure)
	case exit.Signal != 0:
		result.Failure = fmt.Errorf("killed by %s", process.SignalName(exit.Signal))
	case exit.Code != 0:
		result.Failure = fmt.Errorf("exit %d", exit.Code)
	case a.Task.Hook == "":
		if result.Outputs, err = d.scratch.readOutputs(); err != nil {
			result.Failure = &driver.OutputError{Cause: err}
		}
	}
	stopped := result.Failure != nil || result.Interruption != nil || ctx.Err() != nil
	if stopped && job.Tail > 0 {
		result.Tail = append([]byte{}, exit.Tail...) // Not nil, so that it replaces the lines of an earlier attempt.
	}
	return result
}

func (d *Driver) resetScratch(release *steps.Release) error {
	kubeconfig, err := d.Cluster.Kubeconfig()
	if err != nil {
		return err
	}
	files := map[string][]byte{kubeconfigFile: kubeconfig, outputsFile: nil}
	// A hook may run with values that could not be read. It must not take them for none.
	if values := release.ValuesJSON(); values != nil {
		files[valuesFile] = values
	}
	return d.scratch.reset(files)
}

func (d *Driver) job(a driver.Attempt) (process.Job, error) {
	job := process.Job{Grace: cmp.Or(a.Grace, d.Grace)}
	path := d.Settings.Hooks[a.Task.Hook]
	var templates []steps.Template
	if a.Task.Hook == "" {
		path = a.Step.Path
		templates = d.Settings.Args[a.Step.Origin().Stage()]
	}
	if a.Task.Hook == "" && !a.Unlocked {
		job.Tail = d.Settings.KeepLog
	}
	env, err := d.environment(a)
	if err != nil {
		return job, err
	}
	if job.Path, job.Args, err = process.Command(path, env["PATH"]); err != nil {
		return job, fmt.Errorf("%s: %w", path, err)
	}
	for _, template := range templates {
		arg, err := template.Expand(d.forTemplates(env))
		if err != nil {
			return job, err
		}
		job.Args = append(job.Args, arg)
	}
	for name, value := range env {
		job.Env = append(job.Env, name+"="+value)
	}
	return job, nil
}
