package commands

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/ci/tekton"
	"github.com/step-upgrade/step/internal/cli/factory"
	"github.com/step-upgrade/step/internal/cli/flags"
	"github.com/step-upgrade/step/internal/kube/cluster"
	"github.com/step-upgrade/step/internal/plan"
	"github.com/step-upgrade/step/internal/progress"
	"github.com/step-upgrade/step/internal/report"
)

func rerunCommand() Command {
	return Command{
		Use:         "rerun [[NAMESPACE/]RUN]",
		Short:       "Start a failed Tekton PipelineRun again; by default the one in the record",
		Group:       GroupRepair,
		Options:     &rerunOptions{},
		Args:        cobra.MaximumNArgs(1),
		Examples:    []string{"rerun --follow", "rerun ci/upgrade-x7k2p --revision 3f9a2c1"},
		SharedFlags: lookingFlags(),
	}
}

type rerunOptions struct {
	kubeconfig, context string
	revision            string
	follow              bool
}

func (o *rerunOptions) AddFlags(set *pflag.FlagSet) {
	flags.AddRevision(set, &o.revision)
	flags.AddSwitch(set, &o.follow, "follow", "wait for the new run, and exit 1 if it fails")
	set.Var(flags.Text("file", &o.kubeconfig), "tekton-kubeconfig", "the kubeconfig of Tekton's cluster, if not the record's")
	set.Var(flags.Text("name", &o.context), "tekton-context", "the context of Tekton's cluster, if not the record's")
}

func (o *rerunOptions) Run(ctx context.Context, f *factory.Factory, args []string) (Result, error) {
	if len(args) > 0 && args[0] != "" {
		view, err := o.rerun(ctx, f, args[0], recordedPackage(ctx, f, args[0]))
		return Result{View: view}, err
	}
	instance, snapshot, err := f.ReadRecord(ctx)
	r := Result{Instance: instance}
	if err != nil {
		return r, err
	}
	run := snapshot.Record.LastPipelineRun()
	if run == "" {
		r.Record = snapshot.Record
		return r, &plan.Refusal{
			Cause:    plan.NotOpen,
			Headline: "the record names no PipelineRun of an open upgrade",
			Evidence: plan.Standing(r.Record),
			Offers:   append(plan.Next(r.Record, plan.Request{}), plan.Advise("To start a certain PipelineRun again, name it as NAMESPACE/RUN")),
		}
	}
	r.View, err = o.rerun(ctx, f, run, snapshot.Record.Upgrade.Source)
	return r, err
}

// recordedPackage is for a run that was cancelled, and so has no result that names its package. It is zero unless the record at hand names that run.
func recordedPackage(ctx context.Context, f *factory.Factory, run string) checkpoint.Source {
	ctx, cancel := context.WithTimeout(ctx, factory.HintTimeout)
	defer cancel()
	_, snapshot, err := f.ReadRecord(ctx)
	if err != nil || !strings.HasSuffix("/"+snapshot.Record.LastPipelineRun(), "/"+run) {
		return checkpoint.Source{} // A run that is named needs no record.
	}
	return snapshot.Record.Upgrade.Source
}

// rerun returns a view once the new run has started, even if that then fails.
func (o *rerunOptions) rerun(ctx context.Context, f *factory.Factory, run string, recorded checkpoint.Source) (report.View, error) {
	c, err := o.tektonCluster(f)
	if err != nil {
		return nil, err
	}
	namespace, name, qualified := strings.Cut(run, "/")
	if !qualified {
		namespace = cmp.Or(c.Namespace, "default")
		name = run
	}
	runs, err := tekton.NewRuns(c.Config, c.HTTP, namespace)
	if err != nil {
		return nil, err
	}
	asker := f.CI.Actor()
	asker.Account = c.Account(ctx)
	packages := tekton.Packages{Recorded: recorded}
	if f.Packed != nil && f.Package.At.Ref != "" {
		packages.Fix = checkpoint.PackageSource(f.Packed)
	} else if f.Packed != nil && f.Packed.Digest != recorded.Package {
		return nil, plan.Usagef("a pod cannot read %s; copy it to a registry with mirror --with-package", f.Package.At)
	}
	started, err := runs.Rerun(ctx, name, o.revision, packages, asker.Whole())
	if err != nil {
		return nil, rerunError(namespace+"/"+name, err)
	}
	view := &report.Rerun{Run: namespace + "/" + started.Name, Of: namespace + "/" + name, Dropped: started.Dropped, Package: started.Package}
	if !o.follow {
		return view, nil
	}
	return view, followRerun(ctx, f.Output, runs, started.Name, view)
}

func (o *rerunOptions) tektonCluster(f *factory.Factory) (*cluster.Cluster, error) {
	if o.kubeconfig != "" {
		kubeconfig, err := cluster.Load(o.kubeconfig, f.Output.Progress)
		if err != nil {
			return nil, err
		}
		return kubeconfig.Connect(o.context)
	}
	kubeconfig, err := f.Kubeconfig()
	if err != nil {
		return nil, err
	}
	return kubeconfig.Connect(cmp.Or(o.context, f.Flags.Context))
}

// followRerun waits for the run to end, and adds to the view how it did.
func followRerun(ctx context.Context, out *factory.Output, runs *tekton.Runs, name string, view *report.Rerun) error {
	logStatus := func(status string) { out.Progress.Emit(progress.PipelineRun{Run: view.Run, Status: status}) }
	logStatus("")
	ending, err := runs.Follow(ctx, name, logStatus)
	if err != nil {
		return &cluster.Error{Doing: "read PipelineRun " + view.Run, Cause: err}
	}
	view.Succeeded = &ending.Succeeded
	view.Results = ending.Results
	if ending.Succeeded {
		return nil
	}
	if ending.Contexts != nil {
		view.Unfinished, err = runs.Unfinished(ctx, name, ending.Contexts)
		if err != nil {
			out.Warnf("to name the clusters that are not finished, rerun needs the right to list TaskRuns: %v", err)
		}
	}
	return FailedError{whyRerunFailed(view, ending)}
}

// whyRerunFailed has a further line for each cluster of a fleet that is not finished.
func whyRerunFailed(view *report.Rerun, ending tekton.Ending) error {
	if view.Unfinished != nil {
		message := fmt.Sprintf("PipelineRun %s did not finish %d of %s", view.Run, len(view.Unfinished), report.Count(len(ending.Contexts), "cluster"))
		for _, c := range view.Unfinished {
			message += "\n" + strings.TrimSuffix(fmt.Sprintf("%s: %s; %s", c.Context, c.State, c.Detail), "; ")
		}
		return errors.New(message)
	}
	if step := ending.Results[tekton.ResultFailedStep]; step != "" {
		return fmt.Errorf("PipelineRun %s failed: stopped at %s", view.Run, step)
	}
	if held := ending.Results[tekton.ResultHeld]; held != "" {
		return fmt.Errorf("PipelineRun %s has ended on a hold; %s", view.Run, held)
	}
	return fmt.Errorf("PipelineRun %s failed: %s", view.Run, ending.Message)
}

func rerunError(run string, err error) error {
	switch {
	case errors.As(err, new(*tekton.NotFailedError)):
		return &plan.Refusal{
			Cause:    "not-failed",
			Headline: err.Error(),
			Offers:   []plan.Offer{plan.Advise("See where things stand", plan.Words{"status"})},
		}
	case apierrors.IsNotFound(err):
		return plan.Usagef("there is no PipelineRun %s; if Tekton is in another cluster, give --tekton-context", run)
	case errors.Is(err, tekton.ErrNoPackage):
		return plan.Usagef("PipelineRun %s cannot take --package: %v", run, err)
	case errors.Is(err, tekton.ErrNoRevision):
		return plan.Usagef("PipelineRun %s cannot take --revision: %v", run, err)
	}
	return &cluster.Error{Doing: "start PipelineRun " + run + " again", Cause: err}
}
