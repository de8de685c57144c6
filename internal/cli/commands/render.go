package commands

import (
	"context"
	"slices"

	"github.com/spf13/pflag"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/cli/factory"
	"github.com/step-upgrade/step/internal/cli/flags"
	"github.com/step-upgrade/step/internal/kind/driver"
	"github.com/step-upgrade/step/internal/plan"
	"github.com/step-upgrade/step/internal/report"
	"github.com/step-upgrade/step/internal/steps"
	"github.com/step-upgrade/step/internal/steps/values"
	"github.com/step-upgrade/step/internal/version"
)

func renderCommand() Command {
	return Command{
		Use:         "render",
		Short:       "Print a release's manifests and charts as they would be applied, without a cluster",
		Group:       GroupSetUp,
		Options:     &renderOptions{},
		Examples:    []string{"render --to v1.1 --cluster-name prod"},
		SharedFlags: treeFlags(),
	}
}

type renderOptions struct {
	to          version.Target
	from        version.Version
	outputs     []string
	showSecrets bool
}

func (o *renderOptions) AddFlags(set *pflag.FlagSet) {
	flags.AddTarget(set, &o.to, "the version (default: configVersion, else the tree's last release)")
	set.Var(flags.Parsed("version", &o.from, version.Parse), "from", "the version for ${upgrade.from}")
	set.Var(flags.Repeated("key=value", &o.outputs), "set", "an output for ${outputs.key}; may be repeated")
	flags.AddSwitch(set, &o.showSecrets, "show-secrets", "do not mask the values of Secrets")
}

func (o *renderOptions) Run(ctx context.Context, f *factory.Factory, _ []string) (Result, error) {
	defer f.Reading.Begin()()
	outputs, err := parseOutputs(o.outputs)
	if err != nil {
		return Result{}, err
	}
	instance, err := f.ReadTree()
	if err != nil {
		return Result{}, err
	}
	to, err := o.target(instance)
	if err != nil {
		return Result{}, err
	}
	engine := f.Engine(instance)
	release, err := engine.ReadRelease(to.Release())
	if err != nil {
		return Result{}, err
	}
	if release == nil {
		return Result{}, plan.Usagef("%s has no folder for %s", f.Flags.Dir, to.Release())
	}
	// All are read first, so that the first is masked with what the last has in its Secrets.
	declared := slices.DeleteFunc(release.Readable(), func(s steps.Step) bool { return s.Kind == steps.Script })
	if err := engine.Drivers.Check(driver.Work{Release: release, Steps: declared}); err != nil {
		return Result{}, err
	}
	facts := o.facts(to, outputs)
	view := &report.Rendering{Target: to, Steps: []report.RenderedStep{}}
	for _, step := range release.Steps {
		objects, err := engine.Drivers.Render(ctx, release, step, facts, o.showSecrets)
		if err != nil {
			return Result{}, err
		}
		if len(objects) == 0 {
			continue
		}
		if unknown := step.Uses(release.Scope(step, facts)).Unknown(); unknown != nil {
			f.Output.Warnf("%s: %s is left as it stands; --set, --from and --cluster-name give what only a run knows", step.ID, unknown.Text)
		}
		view.Steps = append(view.Steps, report.RenderedStep{ID: step.ID, Objects: objects})
	}
	for _, warning := range release.Warnings() {
		f.Output.Warnf("%s", warning)
	}
	view.Warnings = f.Output.Warnings.All()
	return Result{View: view}, nil
}

func (o *renderOptions) target(instance *factory.Instance) (version.Version, error) {
	if !o.to.Version.IsZero() {
		return o.to.Version, nil
	}
	workspace, err := instance.Settings.ReadWorkspace()
	if err != nil || !workspace.Target.Version.IsZero() {
		return workspace.Target.Version, err
	}
	folders := instance.Tree.Folders
	if len(folders) == 0 {
		return version.Version{}, plan.Usagef("%s has no release folder, such as v1.0", instance.Tree.Dir)
	}
	return folders[len(folders)-1].Version.First(), nil
}

// facts stand in for what only a run knows.
func (o *renderOptions) facts(to version.Version, outputs checkpoint.Outputs) steps.Facts {
	facts := steps.Facts{
		Versions: map[values.Fact]string{values.To: to.String()},
		Outputs:  func(steps.ID) map[string]string { return outputs },
	}
	if !o.from.IsZero() {
		facts.Versions[values.From] = o.from.String()
	}
	return facts
}
