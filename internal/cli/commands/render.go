package commands

import (
	"context"

	"github.com/spf13/pflag"

	"github.com/step-upgrade/step/internal/cli/factory"
	"github.com/step-upgrade/step/internal/cli/flags"
	"github.com/step-upgrade/step/internal/report"
	"github.com/step-upgrade/step/internal/steps/values"
	"github.com/step-upgrade/step/internal/version"
)

func renderCommand() Command {
	return Command{
		Use:         "render",
		Short:       "Print a release's manifests and charts as they would be applied",
		Group:       GroupSetUp,
		Options:     &renderOptions{},
		Examples:    []string{"render --to v1.1 --cluster-name prod", "render --kube-version 1.34 --api-versions monitoring.coreos.com/v1"},
		SharedFlags: treeFlags("registry", "context", "kubeconfig"),
	}
}

type renderOptions struct {
	rendering
	from        version.Version
	showSecrets bool
}

func (o *renderOptions) AddFlags(set *pflag.FlagSet) {
	o.addFlags(set)
	set.Var(flags.Parsed("version", &o.from, version.Parse), "from", "the version for ${upgrade.from}")
	flags.AddSwitch(set, &o.showSecrets, "show-secrets", "do not mask Secrets and the values from --values")
}

func (o *renderOptions) Run(ctx context.Context, f *factory.Factory, _ []string) (Result, error) {
	defer f.Reading.Begin()()
	r, err := o.open(ctx, f)
	if err != nil {
		return Result{}, err
	}
	if !o.from.IsZero() {
		r.facts.Versions[values.From] = o.from.String()
	}
	// All are read first, so that the first is masked with what the last has in its Secrets.
	if err := r.engine.CheckAllButScripts(r.release); err != nil {
		return Result{}, err
	}
	view := &report.Rendering{Target: r.to, Steps: []report.RenderedStep{}}
	for _, step := range r.release.Steps {
		objects, err := r.engine.Drivers.Render(ctx, r.release, step, r.facts, o.showSecrets)
		if err != nil {
			return Result{}, err
		}
		if len(objects) == 0 {
			continue
		}
		if unknown := step.Uses(r.release.Scope(step, r.facts)).Unknown(); unknown != nil {
			f.Output.Warnf("%s: %s is left as it stands; --set, --from and --cluster-name give what only a run knows", step.ID, unknown.Text)
		}
		view.Steps = append(view.Steps, report.RenderedStep{ID: step.ID, Objects: objects})
	}
	for _, warning := range r.release.Warnings() {
		f.Output.Warnf("%s", warning)
	}
	view.Warnings = f.Output.Warnings.All()
	return Result{View: view}, nil
}
