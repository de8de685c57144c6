package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/step-upgrade/step/internal/ci/tekton"
	"github.com/step-upgrade/step/internal/kube/cluster"
	"github.com/step-upgrade/step/internal/plan"
	"github.com/step-upgrade/step/internal/progress"
	"github.com/step-upgrade/step/internal/report"
)

// failedError is work outside the record that did not succeed, such as a followed PipelineRun.
type failedError struct{ error }

type rerunOptions struct {
	kubeconfig, context string
	revision            string
	follow              bool
}

func (a *app) rerunCommand() *cobra.Command {
	var o rerunOptions
	cmd := &cobra.Command{
		Use: "rerun [[NAMESPACE/]RUN]", Short: "Start a failed Tekton PipelineRun again; by default the one in the record",
		Args: cobra.MaximumNArgs(1),
	}
	addRevision(cmd.Flags(), &o.revision)
	addSwitch(cmd.Flags(), &o.follow, "follow", "wait for the new run, and exit 1 if it fails")
	cmd.Flags().Var(textValue("file", &o.kubeconfig), "tekton-kubeconfig", "the kubeconfig of Tekton's cluster, if not the record's")
	cmd.Flags().Var(textValue("name", &o.context), "tekton-context", "the context of Tekton's cluster, if not the record's")
	return a.runs(cmd, func(ctx context.Context, args []string) (result, error) {
		if run := strings.Join(args, ""); run != "" {
			return a.rerun(ctx, run, o)
		}
		return a.rerunRecorded(ctx, o)
	})
}

func (a *app) rerunRecorded(ctx context.Context, o rerunOptions) (r result, err error) {
	s, snapshot, err := a.readRecord(ctx)
	switch record := snapshot.Record; {
	case err != nil:
	case record.LastPipelineRun() != "":
		r, err = a.rerun(ctx, record.LastPipelineRun(), o)
	default:
		r.Record, err = record, &plan.Refusal{
			Cause: plan.NotOpen, Headline: "the record names no PipelineRun of an open upgrade", Evidence: plan.Standing(record),
			Offers: append(plan.Next(record, plan.Request{}), plan.Advise("To start a certain PipelineRun again, name it as NAMESPACE/RUN")),
		}
	}
	r.site = s
	return r, err
}

func (a *app) tektonCluster(o rerunOptions) (*cluster.Cluster, error) {
	load, context := a.kubeconfig, cmp.Or(o.context, a.flags.context)
	if o.kubeconfig != "" {
		load, context = func() (*cluster.Kubeconfig, error) { return cluster.Load(o.kubeconfig, a.progress) }, o.context
	}
	kubeconfig, err := load()
	if err != nil {
		return nil, err
	}
	return kubeconfig.Connect(context)
}

func (a *app) rerun(ctx context.Context, run string, o rerunOptions) (r result, err error) {
	c, err := a.tektonCluster(o)
	if err != nil {
		return r, err
	}
	namespace, name, qualified := strings.Cut(run, "/")
	if !qualified {
		namespace, name = cmp.Or(c.Namespace, "default"), run
	}
	runs, err := tekton.NewRuns(c.Config, c.HTTP, namespace)
	if err != nil {
		return r, err
	}
	asker := a.actor()
	asker.Account = c.Account(ctx)
	started, dropped, err := runs.Rerun(ctx, name, o.revision, asker.Whole())
	if err != nil {
		return r, rerunError(namespace+"/"+name, err)
	}
	view := &report.Rerun{Run: namespace + "/" + started, Of: namespace + "/" + name, Dropped: dropped}
	if r.view = view; !o.follow {
		return r, nil
	}

	a.progress.Emit(progress.PipelineRun{Run: view.Run})
	ending, err := runs.Follow(ctx, started, func(status string) { a.progress.Emit(progress.PipelineRun{Run: view.Run, Status: status}) })
	if err != nil {
		return r, &cluster.Error{Doing: "read PipelineRun " + view.Run, Cause: err}
	}
	if view.Succeeded, view.Results = &ending.Succeeded, ending.Results; ending.Succeeded {
		return r, nil
	}
	if ending.Contexts != nil {
		if view.Unfinished, err = runs.Unfinished(ctx, started, ending.Contexts); err != nil {
			a.warnf("to name the clusters that are not finished, rerun needs the right to list TaskRuns: %v", err)
		}
	}
	return r, failedError{whyFailed(view, ending)}
}

// whyFailed has a further line for each cluster of a fleet that is not finished.
func whyFailed(view *report.Rerun, ending tekton.Ending) error {
	switch step, held := ending.Results["failed-step"], ending.Results["held"]; {
	case view.Unfinished != nil:
		message := fmt.Sprintf("PipelineRun %s did not finish %d of %s", view.Run, len(view.Unfinished), report.Count(len(ending.Contexts), "cluster"))
		for _, c := range view.Unfinished {
			message += "\n" + strings.TrimSuffix(fmt.Sprintf("%s: %s; %s", c.Context, c.State, c.Detail), "; ")
		}
		return errors.New(message)
	case step != "":
		ending.Message = "stopped at " + step
	case held != "":
		return fmt.Errorf("PipelineRun %s has ended on a hold; %s", view.Run, held)
	}
	return fmt.Errorf("PipelineRun %s failed: %s", view.Run, ending.Message)
}

func rerunError(run string, err error) error {
	_, notFailed := errors.AsType[*tekton.NotFailedError](err)
	switch {
	case notFailed:
		return &plan.Refusal{Cause: "not-failed", Headline: err.Error(), Offers: []plan.Offer{plan.Advise("See where things stand", plan.Words{"status"})}}
	case apierrors.IsNotFound(err):
		return plan.Usagef("there is no PipelineRun %s; if Tekton is in another cluster, give --tekton-context", run)
	case errors.Is(err, tekton.ErrNoRevision):
		return plan.Usagef("PipelineRun %s cannot take --revision: %v", run, err)
	}
	return &cluster.Error{Doing: "start PipelineRun " + run + " again", Cause: err}
}
