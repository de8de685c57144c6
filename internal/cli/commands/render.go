package commands

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/spf13/pflag"
	utilversion "k8s.io/apimachinery/pkg/util/version"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/cli/factory"
	"github.com/step-upgrade/step/internal/cli/flags"
	"github.com/step-upgrade/step/internal/kind/driver"
	"github.com/step-upgrade/step/internal/kube/cluster"
	"github.com/step-upgrade/step/internal/plan"
	"github.com/step-upgrade/step/internal/report"
	"github.com/step-upgrade/step/internal/steps"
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
		SharedFlags: treeFlags("context", "kubeconfig"),
	}
}

type renderOptions struct {
	to          version.Target
	from        version.Version
	outputs     []string
	showSecrets bool
	assumed     driver.Assumed
}

func (o *renderOptions) AddFlags(set *pflag.FlagSet) {
	flags.AddTarget(set, &o.to, "the version (default: configVersion, else the tree's last release)")
	set.Var(flags.Parsed("version", &o.from, version.Parse), "from", "the version for ${upgrade.from}")
	set.Var(flags.Repeated("key=value", &o.outputs), "set", "an output for ${outputs.key}; may be repeated")
	set.Var(flags.Parsed("version", &o.assumed.KubeVersion, parseKubeVersion), "kube-version",
		"the Kubernetes that charts are rendered for (default: that of the cluster that --context or --kubeconfig names)")
	set.Var(flags.Func("list", o.addAPIVersions), "api-versions", "more APIs that charts see, as group/version or group/version/Kind; may be repeated")
	flags.AddSwitch(set, &o.showSecrets, "show-secrets", "do not mask Secrets and the values from --values")
}

func parseKubeVersion(text string) (string, error) {
	text = strings.TrimSpace(text)
	if _, err := utilversion.ParseGeneric(text); err != nil {
		return "", errors.New("expected a version of Kubernetes, such as 1.34 or v1.34.3")
	}
	return text, nil
}

func (o *renderOptions) addAPIVersions(list string) error {
	o.assumed.APIVersions = append(o.assumed.APIVersions, strings.Fields(strings.ReplaceAll(list, ",", " "))...)
	return nil
}

// connect gives the instance a cluster only if a flag names one, and there is a chart to render for it.
func (o *renderOptions) connect(ctx context.Context, f *factory.Factory, instance *factory.Instance, to version.Version) error {
	if o.assumed.KubeVersion != "" || (f.Flags.Kubeconfig == "" && f.Flags.Context == "") {
		return nil
	}
	release, _ := instance.Tree.Read(to.Release()) // The engine reads it again, and reports its faults.
	if release == nil || !slices.ContainsFunc(release.Steps, func(s steps.Step) bool { return s.Kind == steps.Helm }) {
		return nil
	}
	kubeconfig, err := f.Kubeconfig()
	if err != nil {
		return err
	}
	if err := instance.Connect(kubeconfig, f.Flags.Context); err != nil {
		return err
	}
	// Unlike the drivers' requests, this one does not wait for a server that is away.
	if _, err := instance.Cluster.Version(ctx); err != nil {
		return &cluster.Error{Doing: "ask the cluster for its version", Cause: err}
	}
	return nil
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
	instance.Assumed = o.assumed
	if err := o.connect(ctx, f, instance, to); err != nil {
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
