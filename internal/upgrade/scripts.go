package upgrade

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
	"strconv"
	"strings"
	"time"

	"github.com/rs/zerolog"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/script"
	"github.com/step-upgrade/step/internal/steps"
)

const keepLogTimeout = 5 * time.Second

// Scripts runs scripts and hooks on this machine, under a supervisor.
type Scripts struct {
	Settings   *steps.Settings
	Environ    []string // the caller's environment, as scripts inherit it
	Supervisor script.Options
	Grace      time.Duration
	Log        zerolog.Logger
	// WriteKubeconfig writes the kubeconfig that scripts get.
	WriteKubeconfig func(path string) error
	// KeepLog stores a failed step's last lines.
	KeepLog func(ctx context.Context, id steps.ID, tail []byte) error

	supervisor *script.Supervisor
	lease      *checkpoint.Lease
	unneeded   bool // the checked release has no script and no hook
}

// Check finds scripts and hooks that could not be started.
func (x *Scripts) Check(release *steps.Release, list []steps.Step) error {
	x.unneeded = len(x.Settings.Hooks) == 0 && !slices.ContainsFunc(release.Steps, func(s steps.Step) bool { return s.Kind == steps.Script })
	var problems steps.Problems
	check := func(path string, a Attempt) {
		a.Release, a.Upgrade = release, &checkpoint.Upgrade{}
		env, err := x.environment(a)
		if err == nil {
			_, _, err = script.Command(path, env["PATH"])
		}
		if _, located := errors.AsType[*fs.PathError](err); err != nil && !located {
			err = &steps.Problem{Path: path, Text: err.Error()}
		}
		problems.Add(err)
	}
	for _, hook := range slices.Sorted(maps.Keys(x.Settings.Hooks)) {
		if path := x.Settings.Hooks[hook]; path != "" {
			check(path, Attempt{Hook: hook})
		}
	}
	for _, s := range list {
		if s.Kind == steps.Script {
			check(s.Path, Attempt{Step: s})
		}
	}
	return problems.Err()
}

// Bind starts the supervisor, and keeps it told of the lease's expiry.
func (x *Scripts) Bind(lease *checkpoint.Lease) (err error) {
	if x.unneeded {
		return nil
	}
	if x.supervisor == nil {
		if x.Supervisor.Scratch, err = scratchDir(); err != nil {
			return fmt.Errorf("scripts need a temporary folder; point TMPDIR at a writable one: %w", err)
		}
		if x.supervisor, err = script.Start(x.Supervisor); err != nil {
			return err
		}
		if err := x.WriteKubeconfig(x.scratch("kubeconfig")); err != nil {
			return err
		}
	}
	x.lease = lease
	lease.OnExtend(func(e checkpoint.Expiry) { x.supervisor.Extend(e.Stop, e.Kill) })
	return nil
}

func scratchDir() (string, error) {
	dir, err := os.MkdirTemp("", "step-run-")
	if err != nil {
		return "", err
	}
	return filepath.Abs(dir)
}

func (x *Scripts) scratch(name string) string { return filepath.Join(x.Supervisor.Scratch, name) }

// Close ends the supervisor, and removes the scripts' copy of the credentials.
func (x *Scripts) Close() {
	if x.supervisor != nil {
		x.supervisor.Close()
	}
	if x.Supervisor.Scratch != "" {
		_ = os.RemoveAll(x.Supervisor.Scratch)
	}
}

// Run runs a script or a hook.
func (x *Scripts) Run(ctx context.Context, a Attempt) Result {
	job, err := x.job(a)
	if err != nil {
		return Result{Failure: err}
	}
	exit, err := x.supervisor.Run(ctx, job)
	result := Result{Exit: exit.Code, InTime: exit.Unasked}
	switch {
	case err != nil:
		result.Interruption = err
	case exit.Expired:
		if result.Interruption = x.lease.Err(); result.Interruption == nil {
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
	case a.Hook == "":
		if result.Outputs, err = readOutputs(x.scratch("outputs")); err != nil {
			result.Failure = outputError{err}
		}
	}
	if job.Tail > 0 && result.Failure != nil && x.lease.Err() == nil {
		result.Logged = x.keepLog(ctx, a.Step.ID, exit.Tail)
	}
	return result
}

func (x *Scripts) keepLog(ctx context.Context, id steps.ID, tail []byte) bool {
	// After a signal the little time left is the checkpoint's. A step's own timeout leaves plenty.
	if _, signalled := errors.AsType[*script.SignalError](context.Cause(ctx)); signalled {
		return false
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), keepLogTimeout)
	defer cancel()
	err := x.KeepLog(ctx, id, tail)
	if err != nil {
		x.Log.Warn().Msgf("the last lines of %s were not kept: %v", id, err)
	}
	return err == nil
}

func (x *Scripts) job(a Attempt) (script.Job, error) {
	job := script.Job{Grace: x.Grace}
	path, templates := x.Settings.Hooks[a.Hook], []steps.Template(nil)
	if a.Hook == "" {
		path, templates, job.Tail = a.Step.Path, x.Settings.Args[a.Step.ID.Stage()], x.Settings.KeepLog
	}
	env, err := x.environment(a)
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
	if info, err := os.Stat(x.scratch("outputs")); err == nil && info.Size() == 0 {
		return job, nil
	}
	return job, os.WriteFile(x.scratch("outputs"), nil, 0o600)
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

type environment map[string]string

func (e environment) lookup(name string) (string, bool) {
	value, set := e[name]
	return value, set
}

func (x *Scripts) environment(a Attempt) (environment, error) {
	env := environment{}
	for _, entry := range x.Environ {
		// Outputs of an enclosing run of step are not this upgrade's.
		if name, value, _ := strings.Cut(entry, "="); !strings.HasPrefix(name, steps.VarOutputPrefix) {
			env[name] = value
		}
	}
	u := a.Upgrade
	maps.Copy(env, environment{
		steps.VarFromVersion:   u.From.Version.String(),
		steps.VarToVersion:     u.To.Version.String(),
		steps.VarRelease:       u.To.Version.Release().String(),
		steps.VarReleaseDir:    "",
		steps.VarStage:         string(a.Step.ID.Stage()),
		steps.VarID:            string(a.Step.ID),
		steps.VarFile:          absolute(a.Step.Path),
		steps.VarAttempt:       "",
		steps.VarPreviousState: string(a.Previous),
		steps.VarHook:          string(a.Hook),
		steps.VarOutputFile:    x.scratch("outputs"),
		steps.VarKubeconfig:    x.scratch("kubeconfig"),
	})
	if a.Release != nil {
		env[steps.VarRelease], env[steps.VarReleaseDir] = a.Release.Name, absolute(a.Release.Dir)
	}
	if s := u.Step(a.Step.ID); s != nil {
		env[steps.VarAttempt] = strconv.Itoa(s.Attempts)
	}
	for key, value := range u.Outputs(a.Step.ID) {
		env[steps.VarOutputPrefix+key] = value
	}

	// All are expanded against the same variables, so their order cannot matter.
	added := environment{}
	for name, template := range x.Settings.Env {
		var err error
		if added[name], err = template.Expand(env.lookup); err != nil {
			return nil, fmt.Errorf("env %s: %w", name, err)
		}
	}
	maps.Copy(env, added)
	return env, nil
}

func absolute(path string) string {
	if resolved, err := filepath.Abs(path); err == nil && path != "" {
		return resolved
	}
	return path
}
