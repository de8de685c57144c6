package tekton

import (
	"errors"
	"slices"
	"strings"

	pipelinev1 "github.com/tektoncd/pipeline/pkg/apis/pipeline/v1"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/pack"
	"github.com/step-upgrade/step/internal/version"
)

// This file gives a rerun the package that the upgrade has run from, wherever its tag has moved since.

const packageParam = "package"

// ErrNoPackage is a run that has no package to replace.
var ErrNoPackage = errors.New(`it has no param "package"`)

// Packages are those that a rerun may take. Each names its digest, or is zero.
type Packages struct {
	// Fix is one that a person gives in place of the old.
	Fix checkpoint.Source
	// Recorded is that of the open upgrade.
	Recorded checkpoint.Source
}

func paramOf(run *pipelinev1.PipelineRun, name string) string {
	if i := slices.IndexFunc(run.Spec.Params, func(p pipelinev1.Param) bool { return p.Name == name }); i >= 0 {
		return strings.TrimSpace(run.Spec.Params[i].Value.StringVal)
	}
	return ""
}

func resultOf(run *pipelinev1.PipelineRun, name string) string {
	if i := slices.IndexFunc(run.Status.Results, func(r pipelinev1.PipelineRunResult) bool { return r.Name == name }); i >= 0 {
		return run.Status.Results[i].Value.StringVal
	}
	return ""
}

func (p Packages) pin(old, run *pipelinev1.PipelineRun) error {
	given := paramOf(old, packageParam)
	pinned := p.Fix.Pinned()
	replaced := []string{packageParam, "digest"}
	switch to, err := version.Parse(paramOf(old, "to")); {
	case given == "" && pinned != "":
		return ErrNoPackage
	case pinned == "":
		pinned = firstInSameRepository(given, p.Recorded.Pinned(), resultOf(old, packageParam))
	case err == nil && to.Release() == p.Fix.Version.Release() && !rollsBack(old):
		replaced = append(replaced, "to") // The fix may be a patch.
	}
	if pinned != "" {
		run.Spec.Params = slices.DeleteFunc(run.Spec.Params, func(param pipelinev1.Param) bool { return slices.Contains(replaced, param.Name) })
		run.Spec.Params = append(run.Spec.Params, pipelinev1.Param{Name: packageParam, Value: *pipelinev1.NewStructuredValues(pinned)})
	}
	return nil
}

// firstInSameRepository is the first of some packages that lies in the repository of a given one, or is empty. Another may be out of a pod's reach.
func firstInSameRepository(given string, known ...string) string {
	at, err := pack.ParseLocation(given)
	for _, text := range known {
		other, fault := pack.ParseLocation(text)
		if err == nil && fault == nil && at.Ref != "" && other.Digest != "" && other.Ref.Repository() == at.Ref.Repository() {
			return text
		}
	}
	return ""
}
