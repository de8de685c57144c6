package tekton

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	pipelinev1 "github.com/tektoncd/pipeline/pkg/apis/pipeline/v1"
	client "github.com/tektoncd/pipeline/pkg/client/clientset/versioned/typed/pipeline/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
)

const (
	rerunAnnotation   = "step.upgrade/rerun-of"
	askedByAnnotation = "step.upgrade/asked-by" // Tekton hands it on to the pods.
	requestTimeout    = 30 * time.Second
)

// Runs starts and follows the PipelineRuns of one namespace.
type Runs struct {
	client client.PipelineRunInterface
	tasks  client.TaskRunInterface
}

// NewRuns makes a client.
func NewRuns(config *rest.Config, httpClient *http.Client, namespace string) (*Runs, error) {
	config = rest.CopyConfig(config)
	c, err := client.NewForConfigAndClient(config, &http.Client{Transport: httpClient.Transport, Timeout: requestTimeout})
	if err != nil {
		return nil, err
	}
	return &Runs{client: c.PipelineRuns(namespace), tasks: c.TaskRuns(namespace)}, nil
}

// NotFailedError is a PipelineRun that is still running, or has succeeded.
type NotFailedError struct {
	Name    string
	Running bool
}

func (e *NotFailedError) Error() string {
	if e.Running {
		return fmt.Sprintf("PipelineRun %s is still running", e.Name)
	}
	return fmt.Sprintf("PipelineRun %s succeeded", e.Name)
}

// Started is a rerun.
type Started struct {
	Name string
	// Dropped are the params that it leaves out.
	Dropped []string
	// Package is its param of that name.
	Package string
}

// Rerun starts a failed PipelineRun again, at another revision if one is given.
func (r *Runs) Rerun(ctx context.Context, name, revision string, packages Packages, askedBy string) (Started, error) {
	old, err := r.client.Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return Started{}, err
	}
	if !old.IsDone() || old.IsSuccessful() {
		return Started{}, &NotFailedError{Name: old.Namespace + "/" + name, Running: !old.IsDone()}
	}
	run, dropped, err := copyForRerun(old, revision)
	if err == nil {
		err = packages.pin(old, run)
	}
	if err != nil {
		return Started{}, err
	}
	run.Annotations[askedByAnnotation] = askedBy
	run, err = r.client.Create(ctx, run, metav1.CreateOptions{})
	if err != nil {
		return Started{}, err
	}
	return Started{Name: run.Name, Dropped: dropped, Package: paramOf(run, packageParam)}, nil
}

// ErrNoRevision is a Pipeline that has no param by which to take a revision.
var ErrNoRevision = errors.New(`its Pipeline has no param "revision"`)

// copyForRerun makes the new run from the old one, and names the params that it leaves out.
func copyForRerun(old *pipelinev1.PipelineRun, revision string) (run *pipelinev1.PipelineRun, dropped []string, err error) {
	run = &pipelinev1.PipelineRun{Spec: *old.Spec.DeepCopy()}
	run.Labels = withoutToolKeys(old.Labels)
	run.Annotations = withoutToolKeys(old.Annotations)
	run.GenerateName = old.GenerateName
	if run.GenerateName == "" {
		run.GenerateName = old.Name[:min(len(old.Name), 50)] + "-r-"
	}
	metav1.SetMetaDataAnnotation(&run.ObjectMeta, rerunAnnotation, old.Name)
	run.Spec.Status = ""
	run.Spec.Params = nil

	skips := slices.ContainsFunc(old.Spec.Params, func(p pipelinev1.Param) bool { return p.Name == "skip" && p.Value.StringVal != "" })
	needsReason := skips || rollsBack(old)
	for _, param := range old.Spec.Params {
		switch {
		// Each was a decision about one run. A skip stays, as the old run may not have got as far as recording it.
		case slices.Contains([]string{"install", "force-conflicts", "adopt", "now"}, param.Name), param.Name == "reason" && !needsReason:
			if value := param.Value.StringVal; value != "" && value != "false" {
				dropped = append(dropped, param.Name)
			}
		case revision != "" && (param.Name == "revision" || param.Name == "git-revision"):
		default:
			run.Spec.Params = append(run.Spec.Params, param)
		}
	}
	if revision != "" {
		if spec := old.Status.PipelineSpec; spec != nil && !slices.Contains(spec.Params.GetNames(), "revision") {
			return nil, nil, ErrNoRevision
		}
		run.Spec.Params = append(run.Spec.Params, pipelinev1.Param{Name: "revision", Value: *pipelinev1.NewStructuredValues(revision)})
	}
	return run, dropped, nil
}

// rollsBack reports a run whose Pipeline has a task with the command rollback. It may not have got as far as recording its reason.
func rollsBack(run *pipelinev1.PipelineRun) bool {
	isRollback := func(p pipelinev1.Param) bool { return p.Name == "command" && p.Value.StringVal == "rollback" }
	if spec := run.Status.PipelineSpec; spec != nil {
		return slices.ContainsFunc(spec.Tasks, func(task pipelinev1.PipelineTask) bool { return slices.ContainsFunc(task.Params, isRollback) })
	}
	return run.Spec.PipelineRef != nil && run.Spec.PipelineRef.Name == "step-rollback"
}

// withoutToolKeys leaves out what Tekton, its add-ons and kubectl noted about the old run.
func withoutToolKeys(entries map[string]string) map[string]string {
	entries = maps.Clone(entries)
	maps.DeleteFunc(entries, func(key, _ string) bool {
		return strings.Contains(key, "tekton.dev/") || strings.HasPrefix(key, "kubectl.kubernetes.io/")
	})
	return entries
}
