package tekton

import (
	"context"
	"slices"
	"time"

	pipelinev1 "github.com/tektoncd/pipeline/pkg/apis/pipeline/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/step-upgrade/step/internal/clock"
)

const (
	followInterval = time.Second
	longestOutage  = 10 * time.Minute
)

// Ending is how a PipelineRun ended.
type Ending struct {
	Succeeded bool
	Message   string
	Results   map[string]string
	// Contexts are the clusters of a fleet, canaries first.
	Contexts []string
}

// Follow waits for a PipelineRun to end, and reports each change in its progress. It keeps
// trying through an outage, which the upgrade itself may cause.
func (r *Runs) Follow(ctx context.Context, name string, onProgress func(progress string)) (Ending, error) {
	reported := ""
	answered := time.Now()
	for {
		run, err := r.client.Get(ctx, name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) || (err != nil && time.Since(answered) > longestOutage) {
			return Ending{}, err
		}
		if err == nil {
			answered = time.Now()
		}
		if err == nil && len(run.Status.Conditions) > 0 {
			message := run.Status.Conditions[0].Message
			if run.IsDone() {
				return endingOf(run, message), nil
			}
			if message != reported {
				reported = message
				onProgress(message)
			}
		}
		if err := clock.Sleep(ctx, followInterval); err != nil {
			return Ending{}, err
		}
	}
}

func endingOf(run *pipelinev1.PipelineRun, message string) Ending {
	ending := Ending{Succeeded: run.IsSuccessful(), Message: message, Results: map[string]string{}}
	for _, result := range run.Status.Results {
		ending.Results[result.Name] = result.Value.StringVal
	}
	for _, param := range run.Spec.Params {
		switch param.Name {
		case "canaries":
			ending.Contexts = slices.Concat(param.Value.ArrayVal, ending.Contexts)
		case "contexts":
			ending.Contexts = append(ending.Contexts, param.Value.ArrayVal...)
		}
	}
	return ending
}

// ClusterState says how a fleet's run has ended for a cluster that it did not finish.
type ClusterState string

// The states.
const (
	ClusterFailed     ClusterState = "failed"
	ClusterHeld       ClusterState = "held"
	ClusterNotStarted ClusterState = "not started"
)

// Unfinished is such a cluster.
type Unfinished struct {
	Context string       `json:"context"`
	State   ClusterState `json:"state"`
	Detail  string       `json:"detail,omitempty"`
}

// Unfinished lists the contexts that a PipelineRun has not upgraded.
func (r *Runs) Unfinished(ctx context.Context, run string, contexts []string) (left []Unfinished, err error) {
	list, err := r.tasks.List(ctx, metav1.ListOptions{LabelSelector: "tekton.dev/pipelineRun=" + run + ",tekton.dev/memberOf=tasks"})
	if err != nil {
		return nil, err
	}
	for _, name := range contexts {
		i := slices.IndexFunc(list.Items, func(task pipelinev1.TaskRun) bool {
			return slices.ContainsFunc(task.Spec.Params, func(p pipelinev1.Param) bool { return p.Name == "context" && p.Value.StringVal == name })
		})
		if i < 0 {
			left = append(left, Unfinished{Context: name, State: ClusterNotStarted})
		} else if task := &list.Items[i]; !task.IsSuccessful() {
			left = append(left, unfinished(name, task))
		}
	}
	return left, nil
}

func unfinished(name string, task *pipelinev1.TaskRun) Unfinished {
	results := map[string]string{}
	for _, result := range task.Status.Results {
		results[result.Name] = result.Value.StringVal
	}
	if held := results[ResultHeld]; held != "" {
		return Unfinished{name, ClusterHeld, held}
	}
	if step := results[ResultFailedStep]; step != "" {
		return Unfinished{name, ClusterFailed, "stopped at " + step}
	}
	if task.Status.PodName != "" {
		return Unfinished{name, ClusterFailed, "see the log of pod " + task.Status.PodName}
	}
	left := Unfinished{Context: name, State: ClusterNotStarted}
	if len(task.Status.Conditions) > 0 {
		left.Detail = task.Status.Conditions[0].Message
	}
	return left
}
