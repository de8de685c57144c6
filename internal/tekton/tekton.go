// Package tekton is step's side of Tekton: who is running, the results, cloning the tree, and rerunning a PipelineRun.
package tekton

import (
	"errors"
	"os"
	"path/filepath"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/steps"
)

// Variables that the Tasks and the StepAction set.
const (
	VarNamespace   = "STEP_TEKTON_NAMESPACE"
	VarPipelineRun = "STEP_TEKTON_PIPELINE_RUN"
	VarTaskRun     = "STEP_TEKTON_TASK_RUN"
	// VarKubeconfigDir is empty when the optional kubeconfig workspace is not bound.
	VarKubeconfigDir  = "STEP_TEKTON_KUBECONFIG_DIR"
	VarKubeconfigFile = "STEP_TEKTON_KUBECONFIG_FILE"
	// VarResultPrefix, with a result's name in capitals, holds the path of that result's file.
	VarResultPrefix = "STEP_TEKTON_RESULT_"
)

// Actor is the run that this process is part of, if any.
func Actor(getenv func(string) string) (checkpoint.Actor, bool) {
	switch namespace := getenv(VarNamespace); {
	case getenv(VarPipelineRun) != "":
		return checkpoint.Actor{PipelineRun: namespace + "/" + getenv(VarPipelineRun)}, true
	case getenv(VarTaskRun) != "":
		return checkpoint.Actor{TaskRun: namespace + "/" + getenv(VarTaskRun)}, true
	}
	return checkpoint.Actor{}, false
}

// Results are what a Task reports. All are empty when the record was not read.
type Results struct {
	Phase      checkpoint.Phase
	Version    string
	FailedStep steps.ID
}

// Write writes every result that has a path, without a final newline, which Tekton would keep.
// A step's id is the longest, at one file name, so together they fit the termination message.
func (r Results) Write(getenv func(string) string) error {
	var errs []error
	for name, value := range map[string]string{"PHASE": string(r.Phase), "VERSION": r.Version, "FAILED_STEP": string(r.FailedStep)} {
		if path := getenv(VarResultPrefix + name); path != "" {
			errs = append(errs, os.WriteFile(path, []byte(value), 0o644))
		}
	}
	return errors.Join(errs...)
}

// Kubeconfig is the path of the file in the kubeconfig workspace, or "" when none is bound.
func Kubeconfig(getenv func(string) string) string {
	if getenv(VarKubeconfigDir) == "" {
		return ""
	}
	return filepath.Join(getenv(VarKubeconfigDir), getenv(VarKubeconfigFile))
}
