package commands

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/spf13/pflag"
	utilversion "k8s.io/apimachinery/pkg/util/version"

	"github.com/step-upgrade/step/internal/cli/factory"
	"github.com/step-upgrade/step/internal/cli/flags"
	"github.com/step-upgrade/step/internal/kind/driver"
	"github.com/step-upgrade/step/internal/kube/cluster"
	"github.com/step-upgrade/step/internal/plan"
	"github.com/step-upgrade/step/internal/steps"
	"github.com/step-upgrade/step/internal/steps/values"
	"github.com/step-upgrade/step/internal/upgrade"
	"github.com/step-upgrade/step/internal/version"
)

// rendering is the options of the commands that read a release's objects without a record.
type rendering struct {
	to      version.Target
	outputs []string
	assumed driver.Assumed
}

func (o *rendering) addFlags(set *pflag.FlagSet) {
	flags.AddTarget(set, &o.to, "the version (default: configVersion, else the tree's last release)")
	set.Var(flags.Repeated("key=value", &o.outputs), "set", "an output for ${outputs.key}; may be repeated")
	set.Var(flags.Parsed("version", &o.assumed.KubeVersion, parseKubeVersion), "kube-version",
		"the Kubernetes that charts are rendered for (default: that of the cluster that --context or --kubeconfig names)")
	set.Var(flags.Func("list", o.addAPIVersions), "api-versions", "more APIs that charts see, as group/version or group/version/Kind; may be repeated")
}

// openedRelease is a release that can be rendered.
type openedRelease struct {
	*factory.Instance
	engine  *upgrade.Engine
	to      version.Version
	release *steps.Release
	// facts stand in for what only a run knows.
	facts steps.Facts
}

func (o *rendering) open(ctx context.Context, f *factory.Factory) (r openedRelease, err error) {
	if r.Instance, err = f.ReadTree(); err != nil {
		return r, err
	}
	if r.to, err = o.target(r.Instance); err != nil {
		return r, err
	}
	if r.facts, err = o.facts(r.to); err != nil {
		return r, err
	}
	r.Assumed = o.assumed
	if err := o.connect(ctx, f, r.Instance, r.to); err != nil {
		return r, err
	}
	r.engine = f.Engine(r.Instance)
	r.facts.Images = r.engine.RelocationWithoutRecord()
	r.release, err = r.engine.ReadRelease(r.to.Release())
	if err == nil && r.release == nil {
		return r, plan.Usagef("%s has no folder for %s", cmp.Or(f.Flags.Package, f.Flags.Dir), r.to.Release())
	}
	return r, err
}

func (o *rendering) facts(to version.Version) (steps.Facts, error) {
	outputs, err := parseOutputs(o.outputs)
	return steps.Facts{
		Versions: map[values.Fact]string{values.To: to.String()},
		Outputs:  func(steps.ID) map[string]string { return outputs },
	}, err
}

func parseKubeVersion(text string) (string, error) {
	text = strings.TrimSpace(text)
	if _, err := utilversion.ParseGeneric(text); err != nil {
		return "", errors.New("expected a version of Kubernetes, such as 1.34 or v1.34.3")
	}
	return text, nil
}

func (o *rendering) addAPIVersions(list string) error {
	o.assumed.APIVersions = append(o.assumed.APIVersions, strings.Fields(strings.ReplaceAll(list, ",", " "))...)
	return nil
}

// connect gives the instance a cluster only if a flag names one, and there is a chart to render for it.
func (o *rendering) connect(ctx context.Context, f *factory.Factory, instance *factory.Instance, to version.Version) error {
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

func (o *rendering) target(instance *factory.Instance) (version.Version, error) {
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
