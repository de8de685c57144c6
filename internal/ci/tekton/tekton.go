// Package tekton is step's side of Tekton: who is running, the results, cloning the tree, taking turns, and rerunning a PipelineRun.
package tekton

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/ci"
)

// Task is the Task or the StepAction that this process is a step of. It is a [ci.System].
type Task struct{ ci.Shell }

// Detect reports whether the process has any of the Task's variables. Their prefix alone does not tell,
// as the flags --tekton-context and --tekton-kubeconfig have variables too.
func Detect(env ci.Environment) (Task, bool) {
	found := slices.ContainsFunc(variables(), func(name string) bool { return env.Get(name) != "" })
	return Task{ci.Shell{Env: env}}, found
}

// Enter refuses a Task that is newer than this binary, and goes to the source workspace.
// A workingDir in the Task would do that too, but Tekton then adds an init container to each pod.
func (t Task) Enter(given ci.CommandLine, _ []string) (ci.CommandLine, error) {
	args, err := checkLevel(given.Args)
	if err != nil {
		return given, err
	}
	if source := t.Env.Get(VarSource); source != "" {
		if err := os.Chdir(source); err != nil {
			return given, fmt.Errorf("cannot enter the source workspace: %w", err)
		}
	}
	return ci.CommandLine{Program: given.Program, Args: args}, nil
}

// Kubeconfig is the path of the file in the kubeconfig workspace, or "" when none is bound.
func (t Task) Kubeconfig() string {
	dir := t.Env.Get(VarKubeconfigDir)
	if dir == "" {
		return ""
	}
	return filepath.Join(dir, t.Env.Get(VarKubeconfigFile))
}

// Check keeps a blank entry in a fleet's list from standing for whichever cluster is the kubeconfig's current one.
func (t Task) Check(command ci.Command) error {
	text := strings.TrimSpace(t.Env.Get(VarNeedContext))
	needed, err := ci.ParseSwitch(text)
	if err != nil {
		return fmt.Errorf("the param need-context is %q; %w", text, err)
	}
	if needed && strings.TrimSpace(command.Context) == "" {
		return errors.New("this task was given no context, so nothing was run; in a fleet, look for a blank entry in the params canaries and contexts")
	}
	return nil
}

// Actor is the PipelineRun, or else the TaskRun.
func (t Task) Actor() checkpoint.Actor {
	if run := t.Env.Get(VarPipelineRun); run != "" {
		return checkpoint.Actor{PipelineRun: t.Namespace() + "/" + run, AskedBy: checkpoint.Brief(cmp.Or(t.Env.Get(VarAskedBy), t.Env.Get(VarSender)))}
	}
	if run := t.Env.Get(VarTaskRun); run != "" {
		return checkpoint.Actor{TaskRun: t.Namespace() + "/" + run}
	}
	return t.Shell.Actor()
}

// Namespace is the pod's.
func (t Task) Namespace() string { return t.Env.Get(VarNamespace) }

// CloneFailed reports whether the Task has gone on without its tree.
func (t Task) CloneFailed() bool {
	_, err := os.Stat(t.Env.Get(VarCloneFailed))
	return err == nil
}

// IsLast reports a task in "finally".
func (t Task) IsLast() bool { return inFinally(t.Env) }

// FilesLast is false: they go with the pod.
func (Task) FilesLast() bool { return false }

// ScriptEnvironment hides what is meant for this process alone. A script may itself call step, from any folder.
func (t Task) ScriptEnvironment() ci.Environment {
	return t.Env.Without(VarResultPrefix, VarNeedContext, VarSource).TrustingWorkspace()
}

// inFinally reports a task that runs once the others of its Pipeline have ended.
func inFinally(env ci.Environment) bool { return env.Get(VarMemberOf) == "finally" }
