package tekton

// Variables that the Task and the StepAction set. A new one raises [Level].
const (
	// VarSource is the path of the source workspace. It is empty if the StepAction is given an optional workspace that is not bound.
	VarSource      = "STEP_TEKTON_SOURCE"
	VarNamespace   = "STEP_TEKTON_NAMESPACE"
	VarPipelineRun = "STEP_TEKTON_PIPELINE_RUN"
	VarTaskRun     = "STEP_TEKTON_TASK_RUN"
	VarPod         = "STEP_TEKTON_POD"
	VarAtOnce      = "STEP_TEKTON_AT_ONCE"
	VarNeedContext = "STEP_TEKTON_NEED_CONTEXT"
	VarCommand     = "STEP_TEKTON_COMMAND"
	// VarRunUID holds the UID of the PipelineRun, when there is one.
	VarRunUID = "STEP_TEKTON_RUN_UID"
	// VarMemberOf is "finally" for such a task of a Pipeline.
	VarMemberOf = "STEP_TEKTON_MEMBER_OF"
	// VarCloneFailed is the path of a file that is there if the clone has failed, and the Task goes on all the same.
	VarCloneFailed = "STEP_TEKTON_CLONE_FAILED"
	// VarBinary is where the Task's last step expects the binary, and VarToolbox that step's image, unless it is the binary's own.
	VarBinary  = "STEP_TEKTON_BINARY"
	VarToolbox = "STEP_TEKTON_TOOLBOX"
	// VarAskedBy is empty unless "step rerun" has made the run.
	VarAskedBy = "STEP_TEKTON_ASKED_BY"
	// VarSender is the person whose push or comment has made Pipelines-as-Code start the run.
	VarSender = "STEP_TEKTON_SENDER"
	// VarKubeconfigDir is empty when the optional kubeconfig workspace is not bound.
	VarKubeconfigDir  = "STEP_TEKTON_KUBECONFIG_DIR"
	VarKubeconfigFile = "STEP_TEKTON_KUBECONFIG_FILE"

	// VarResultPrefix begins the variables that hold the paths of the results' files.
	VarResultPrefix     = "STEP_TEKTON_RESULT_"
	varResultPhase      = VarResultPrefix + "PHASE"
	varResultVersion    = VarResultPrefix + "VERSION"
	varResultFailedStep = VarResultPrefix + "FAILED_STEP"
	varResultHeld       = VarResultPrefix + "HELD"
	varResultPackage    = VarResultPrefix + "PACKAGE"
)

func variables() []string {
	return []string{
		VarSource, VarNamespace, VarPipelineRun, VarTaskRun, VarPod, VarAtOnce, VarNeedContext, VarCommand,
		VarRunUID, VarMemberOf, VarCloneFailed, VarAskedBy, VarSender, VarKubeconfigDir, VarKubeconfigFile, VarBinary, VarToolbox,
		varResultPhase, varResultVersion, varResultFailedStep, varResultHeld, varResultPackage,
	}
}
