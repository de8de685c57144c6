// Package tekton is step's side of Tekton: who is running, the results, cloning the tree, taking turns, and rerunning a PipelineRun.
package tekton

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"strings"

	"github.com/step-upgrade/step/internal/checkpoint"
)

// Variables that the Tasks and the StepAction set.
const (
	VarNamespace   = "STEP_TEKTON_NAMESPACE"
	VarPipelineRun = "STEP_TEKTON_PIPELINE_RUN"
	VarTaskRun     = "STEP_TEKTON_TASK_RUN"
	VarPod         = "STEP_TEKTON_POD"
	VarAtOnce      = "STEP_TEKTON_AT_ONCE"
	VarNeedContext = "STEP_TEKTON_NEED_CONTEXT"
	// VarAskedBy is empty unless "step rerun" has made the run.
	VarAskedBy = "STEP_TEKTON_ASKED_BY"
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
		return checkpoint.Actor{PipelineRun: namespace + "/" + getenv(VarPipelineRun), AskedBy: checkpoint.Brief(getenv(VarAskedBy))}, true
	case getenv(VarTaskRun) != "":
		return checkpoint.Actor{TaskRun: namespace + "/" + getenv(VarTaskRun)}, true
	}
	return checkpoint.Actor{}, false
}

// Results are what a Task reports. All are empty when the record was not read.
type Results struct {
	Phase   checkpoint.Phase
	Version string
	// FailedStep and Held list the clusters or components that they are about, if the command read several.
	FailedStep, Held string
}

// maxResult keeps all results within a container's share of the termination message, even if JSON escapes many of their characters.
const maxResult = 700

func shortened(value string) string {
	for cut := value; ; cut = strings.ToValidUTF8(cut[:len(cut)*9/10], "") {
		if encoded, _ := json.Marshal(cut); len(encoded) <= maxResult && cut == value {
			return value
		} else if len(encoded) <= maxResult {
			return cut + "..."
		}
	}
}

// Write writes every result that has a path, without a final newline, which Tekton would keep.
func (r Results) Write(getenv func(string) string) error {
	var errs []error
	for name, value := range map[string]string{"PHASE": string(r.Phase), "VERSION": r.Version, "FAILED_STEP": r.FailedStep, "HELD": r.Held} {
		if path := getenv(VarResultPrefix + name); path != "" {
			errs = append(errs, os.WriteFile(path, []byte(shortened(value)), 0o644))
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
