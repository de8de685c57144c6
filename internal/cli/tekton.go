package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/cluster"
	"github.com/step-upgrade/step/internal/plan"
	"github.com/step-upgrade/step/internal/report"
	"github.com/step-upgrade/step/internal/steps"
	"github.com/step-upgrade/step/internal/tekton"
)

// failedError is work outside the record that did not succeed, such as a followed PipelineRun.
type failedError struct{ error }

type rerunFlags struct {
	kubeconfig, context string
	follow              bool
}

func (a *app) rerunCommand() *cobra.Command {
	var f rerunFlags
	cmd := &cobra.Command{
		Use: "rerun [[NAMESPACE/]RUN]", Short: "Start a failed Tekton PipelineRun again; by default the one in the record",
		Args: cobra.MaximumNArgs(1),
	}
	a.flags.addRevision(cmd.Flags())
	addSwitch(cmd.Flags(), &f.follow, "follow", "wait for the new run, and exit 1 if it fails")
	cmd.Flags().Var(textValue("file", &f.kubeconfig), "tekton-kubeconfig", "the kubeconfig of Tekton's cluster, if not the record's")
	cmd.Flags().Var(textValue("name", &f.context), "tekton-context", "the context of Tekton's cluster, if not the record's")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		run := strings.Join(args, "")
		if run == "" {
			var err error
			if run, err = a.recordedRun(cmd.Context()); err != nil {
				return err
			}
		}
		return a.rerun(cmd.Context(), run, f)
	}
	return cmd
}

func (a *app) recordedRun(ctx context.Context) (string, error) {
	s, err := a.openRecord(steps.NeedRecord)
	if err != nil {
		return "", err
	}
	snapshot, err := checkpoint.Read(ctx, s.store)
	if err != nil {
		return "", err
	}
	r := snapshot.Record
	if run := tekton.LastRun(r); run != "" {
		return run, nil
	}
	a.summary.Record = r
	return "", &plan.Refusal{
		Cause: plan.NotOpen, Headline: "the record names no PipelineRun of an open upgrade", Evidence: plan.Standing(r),
		Ways: append(plan.Next(r), plan.Way{Advice: "To start a certain PipelineRun again, name it as NAMESPACE/RUN"}),
	}
}

func (a *app) tektonCluster(f rerunFlags) (*cluster.Cluster, error) {
	load, context := a.kubeconfig, cmp.Or(f.context, a.flags.context)
	if f.kubeconfig != "" {
		load, context = func() (*cluster.Kubeconfig, error) { return cluster.Load(f.kubeconfig) }, f.context
	}
	kubeconfig, err := load()
	if err != nil {
		return nil, err
	}
	return kubeconfig.Connect(context)
}

func (a *app) rerun(ctx context.Context, run string, f rerunFlags) error {
	c, err := a.tektonCluster(f)
	if err != nil {
		return err
	}
	namespace, name, qualified := strings.Cut(run, "/")
	if !qualified {
		namespace, name = cmp.Or(c.Namespace, "default"), run
	}
	runs, err := tekton.NewRuns(c.Config, c.HTTP, namespace)
	if err != nil {
		return err
	}
	started, dropped, err := runs.Rerun(ctx, name, a.flags.to.Revision)
	if err != nil {
		return rerunError(namespace+"/"+name, err)
	}
	view := &report.Rerun{Run: namespace + "/" + started, Of: namespace + "/" + name, Dropped: dropped}
	if a.view = view; !f.follow {
		return nil
	}

	a.log.Info().Msgf("following PipelineRun %s", view.Run)
	ending, err := runs.Follow(ctx, started, func(progress string) { a.log.Info().Msg(progress) })
	if err != nil {
		return &checkpoint.StoreError{Op: checkpoint.OpRead, Where: "PipelineRun " + view.Run, Cause: err}
	}
	if view.Succeeded, view.Results = &ending.Succeeded, ending.Results; ending.Succeeded {
		return nil
	}
	if step := ending.Results["failed-step"]; step != "" {
		ending.Message = "stopped at " + step
	}
	return failedError{fmt.Errorf("PipelineRun %s failed: %s", view.Run, ending.Message)}
}

func rerunError(run string, err error) error {
	_, notFailed := errors.AsType[*tekton.NotFailedError](err)
	switch {
	case notFailed:
		return &plan.Refusal{Cause: "not-failed", Headline: err.Error(), Ways: []plan.Way{{Advice: "See where things stand", Commands: []plan.Command{{"status"}}}}}
	case apierrors.IsNotFound(err):
		return plan.Usagef("there is no PipelineRun %s; if Tekton is in another cluster, give --tekton-context", run)
	case errors.Is(err, tekton.ErrNoRevision):
		return plan.Usagef("PipelineRun %s cannot take --revision: %v", run, err)
	}
	return &checkpoint.StoreError{Op: "start", Where: "PipelineRun " + run + " again", Cause: errors.New(err.Error())}
}

// cloneCommand is the Task's way to fetch the tree, so that its YAML needs no script.
func (a *app) cloneCommand() *cobra.Command {
	var url, revision string
	cmd := &cobra.Command{Use: "clone", Short: "Check a revision out into the current folder", Hidden: true, Args: noArguments}
	cmd.Flags().Var(textValue("url", &url), "git-url", "the repository; without it, nothing is done")
	cmd.Flags().Var(textValue("ref", &revision), "git-revision", "a commit, tag or branch (default: --revision, else HEAD)")
	a.flags.addRevision(cmd.Flags())
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if url == "" {
			return nil
		}
		if err := tekton.Clone(cmd.Context(), url, cmp.Or(revision, a.flags.to.Revision, "HEAD"), a.getenv(tekton.VarRunUID), a.Stderr); err != nil {
			return failedError{err}
		}
		return nil
	}
	return cmd
}
