package driver

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/cluster"
	"github.com/step-upgrade/step/internal/progress"
	"github.com/step-upgrade/step/internal/script"
	"github.com/step-upgrade/step/internal/steps"
)

const keepLogTimeout = 5 * time.Second

// scriptDriver runs scripts and hooks on this machine, under a supervisor.
type scriptDriver struct {
	Options
	scratchDir string
	supervisor *script.Supervisor
	lease      *checkpoint.Lease
}

func (d *scriptDriver) Check(release *steps.Release, list []steps.Step) error {
	var problems steps.Problems
	for _, s := range list {
		problems.Add(d.check(s.Path, Attempt{Release: release, Step: s}))
	}
	return problems.Err()
}

func (d *scriptDriver) checkHooks(release *steps.Release) error {
	var problems steps.Problems
	for _, hook := range slices.Sorted(maps.Keys(d.Settings.Hooks)) {
		if path := d.Settings.Hooks[hook]; path != "" {
			problems.Add(d.check(path, Attempt{Release: release, Task: progress.Task{Hook: hook}}))
		}
	}
	return problems.Err()
}

// check reports a script that could not be started.
func (d *scriptDriver) check(path string, a Attempt) error {
	a.Upgrade = &checkpoint.Upgrade{}
	env, err := d.environment(a)
	if err == nil {
		_, _, err = script.Command(path, env["PATH"])
	}
	if _, located := errors.AsType[*fs.PathError](err); err != nil && !located {
		return &steps.Problem{Path: path, Text: err.Error()}
	}
	return err
}

// Bind starts the supervisor, and keeps it told of the lease's expiry.
func (d *scriptDriver) Bind(lease *checkpoint.Lease) error {
	if d.supervisor == nil {
		if err := d.start(); err != nil {
			return err
		}
	}
	d.lease = lease
	lease.OnExtend(func(e checkpoint.Expiry) { d.supervisor.Extend(e.Stop, e.Kill) })
	return nil
}

func (d *scriptDriver) start() (err error) {
	if d.scratchDir, err = os.MkdirTemp(absolute(os.TempDir()), "step-run-"); err != nil {
		return fmt.Errorf("scripts need a temporary folder; point TMPDIR at a writable one: %w", err)
	}
	d.supervisor, err = script.Start(script.Options{Stdin: d.Stdin, Stdout: d.Stdout, Stderr: d.Stderr, Presence: d.Presence(), Scratch: d.scratchDir})
	switch {
	case err != nil:
		return err
	case d.Cluster == nil:
		return cluster.WriteNoCluster(d.scratch("kubeconfig"))
	}
	return d.Cluster.WriteKubeconfig(d.scratch("kubeconfig"))
}

func (d *scriptDriver) scratch(name string) string { return filepath.Join(d.scratchDir, name) }

// close ends the supervisor, and removes the scripts' copy of the credentials.
func (d *scriptDriver) close() {
	if d.supervisor != nil {
		d.supervisor.Close()
	}
	if d.scratchDir != "" {
		_ = os.RemoveAll(d.scratchDir)
	}
}

// Preview has nothing to show: only running a script tells what it does.
func (d *scriptDriver) Preview(context.Context, Attempt) (string, error) { return "", nil }

func (d *scriptDriver) Run(ctx context.Context, a Attempt) Result {
	job, err := d.job(a)
	if err != nil {
		return Result{Failure: err}
	}
	exit, err := d.supervisor.Run(ctx, job)
	result := Result{Exit: exit.Code, InTime: exit.Unasked}
	switch {
	case err != nil:
		result.Interruption = err
	case exit.Expired:
		if result.Interruption = d.lease.Err(); result.Interruption == nil {
			result.Interruption = &checkpoint.LostError{Why: "it was not renewed in time"}
		}
	case exit.Keyboard != 0:
		result.Interruption = &script.SignalError{Signal: exit.Keyboard}
	case exit.Failure != "":
		result.Failure = errors.New(exit.Failure)
	case exit.Signal != 0:
		result.Failure = fmt.Errorf("killed by %s", script.SignalName(exit.Signal))
	case exit.Code != 0:
		result.Failure = fmt.Errorf("exit %d", exit.Code)
	case a.Task.Hook == "":
		if result.Outputs, err = readOutputs(d.scratch("outputs")); err != nil {
			result.Failure = &OutputError{err}
		}
	}
	if job.Tail > 0 && result.Failure != nil && d.lease.Err() == nil {
		result.Logged = d.keepLog(ctx, a.Step.ID, exit.Tail)
	}
	return result
}

func (d *scriptDriver) keepLog(ctx context.Context, id steps.ID, tail []byte) bool {
	// After a signal the little time left is the checkpoint's. A step's own timeout leaves plenty.
	if _, signalled := errors.AsType[*script.SignalError](context.Cause(ctx)); signalled {
		return false
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), keepLogTimeout)
	defer cancel()
	err := d.Logs.KeepLog(ctx, id, tail)
	if err != nil {
		d.Progress.Emit(progress.Warning{Text: fmt.Sprintf("the last lines of %s were not kept: %v", id, err)})
	}
	return err == nil
}

func (d *scriptDriver) job(a Attempt) (script.Job, error) {
	job := script.Job{Grace: d.Grace}
	path, templates := d.Settings.Hooks[a.Task.Hook], []steps.Template(nil)
	if a.Task.Hook == "" {
		path, templates, job.Tail = a.Step.Path, d.Settings.Args[a.Step.ID.Stage()], d.Settings.KeepLog
	}
	env, err := d.environment(a)
	if err != nil {
		return job, err
	}
	if job.Path, job.Args, err = script.Command(path, env["PATH"]); err != nil {
		return job, fmt.Errorf("%s: %w", path, err)
	}
	for _, template := range templates {
		arg, err := template.Expand(env.lookup)
		if err != nil {
			return job, err
		}
		job.Args = append(job.Args, arg)
	}
	for name, value := range env {
		job.Env = append(job.Env, name+"="+value)
	}
	if info, err := os.Stat(d.scratch("outputs")); err == nil && info.Size() == 0 {
		return job, nil
	}
	return job, os.WriteFile(d.scratch("outputs"), nil, 0o600)
}

func readOutputs(path string) (checkpoint.Outputs, error) {
	f, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	defer f.Close()
	text, err := io.ReadAll(io.LimitReader(f, checkpoint.MaxStepOutputs+1))
	if err != nil {
		return nil, err
	}
	return checkpoint.ParseOutputs(string(text))
}
