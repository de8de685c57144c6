// Package github is step's side of GitHub Actions: who is running, inputs, outputs, and a
// log in which only step's own commands are obeyed.
package github

import (
	"cmp"
	"fmt"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/ci"
)

// Job is the workflow job that this process runs in. It is a [ci.System].
type Job struct {
	ci.Shell
	// asAction is set when step is the container action, and not a program in a "run" step.
	asAction bool
	// tempDir is the folder for a kubeconfig that was given as content, or "".
	tempDir string
}

// Detect reports whether the process runs in GitHub Actions.
func Detect(env ci.Environment) (*Job, bool) {
	return &Job{Shell: ci.Shell{Env: env}}, env.Get("GITHUB_ACTIONS") == "true"
}

// Actor is the workflow run.
func (j *Job) Actor() checkpoint.Actor {
	url := fmt.Sprintf("%s/%s/actions/runs/%s", j.Env.Get("GITHUB_SERVER_URL"), j.Env.Get("GITHUB_REPOSITORY"), j.Env.Get("GITHUB_RUN_ID"))
	if attempt := j.Env.Get("GITHUB_RUN_ATTEMPT"); attempt != "" && attempt != "1" {
		url += "/attempts/" + attempt
	}
	// Of a run that was started again, the first is who did that.
	person := cmp.Or(j.Env.Get("GITHUB_TRIGGERING_ACTOR"), j.Env.Get("GITHUB_ACTOR"))
	return checkpoint.Actor{Workflow: url, AskedBy: checkpoint.Brief(person)}
}

// FilesLast is false in the action's container.
func (j *Job) FilesLast() bool { return !j.asAction }

// ScriptEnvironment hides the action's inputs, as one of them may be the kubeconfig's content.
func (j *Job) ScriptEnvironment() ci.Environment {
	if !j.asAction {
		return j.Env
	}
	return j.Env.Without(inputPrefix).TrustingWorkspace()
}
