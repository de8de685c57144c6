package cli

import (
	"context"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/kind/driver"
	"github.com/step-upgrade/step/internal/plan"
	"github.com/step-upgrade/step/internal/report"
	"github.com/step-upgrade/step/internal/steps"
	"github.com/step-upgrade/step/internal/steps/values"
	"github.com/step-upgrade/step/internal/version"
)

type renderOptions struct {
	to          version.Target
	from        version.Version
	outputs     []string
	showSecrets bool
}

func (a *app) renderCommand() *cobra.Command {
	var o renderOptions
	cmd := &cobra.Command{Use: "render", Short: "Print a release's manifests and charts as they would be applied, without a cluster", Args: noArguments}
	addTarget(cmd.Flags(), &o.to, "the version (default: configVersion, else the tree's last release)")
	cmd.Flags().Var(&value{kind: "version", accept: func(text string) (err error) { o.from, err = version.Parse(text); return err }}, "from", "the version for ${upgrade.from}")
	cmd.Flags().Var(&value{kind: "key=value", accept: func(text string) error { o.outputs = append(o.outputs, text); return nil }}, "set", "an output for ${outputs.key}; may be repeated")
	addSwitch(cmd.Flags(), &o.showSecrets, "show-secrets", "do not mask the values of Secrets")
	return a.runs(cmd, func(ctx context.Context, _ []string) (result, error) { return a.render(ctx, o) })
}

func (a *app) render(ctx context.Context, o renderOptions) (r result, err error) {
	defer a.reading.Begin()()
	outputs, err := checkpoint.ParseOutputs(strings.Join(o.outputs, "\n"))
	if err != nil {
		return r, plan.Usagef("--set: %v", err)
	}
	s, err := a.readTree()
	if err == nil && o.to.Version.IsZero() {
		o.to, err = defaultTarget(s)
	}
	if err != nil {
		return r, err
	}
	engine := a.engine(s)
	release, err := engine.ReadRelease(o.to.Version.Release())
	if err == nil && release == nil {
		err = plan.Usagef("%s has no folder for %s", a.flags.dir, o.to.Version.Release())
	}
	if err != nil {
		return r, err
	}
	facts := steps.Facts{Versions: map[values.Fact]string{values.To: o.to.Version.String()}, Outputs: func(steps.ID) map[string]string { return outputs }}
	if !o.from.IsZero() {
		facts.Versions[values.From] = o.from.String()
	}
	// All are read first, so that the first is masked with what the last has in its Secrets.
	if err := engine.Drivers.Check(driver.Work{Release: release, Steps: slices.DeleteFunc(release.Readable(), func(s steps.Step) bool { return s.Kind == steps.Script })}); err != nil {
		return r, err
	}
	view := &report.Rendering{Target: o.to.Version, Steps: []report.RenderedStep{}}
	for _, step := range release.Steps {
		objects, err := engine.Drivers.Render(ctx, release, step, facts, o.showSecrets)
		if err != nil {
			return r, err
		} else if len(objects) == 0 {
			continue
		}
		if unknown := step.Uses(release.Scope(step, facts)).Unknown(); unknown != nil {
			a.warnf("%s: %s is left as it stands; --set, --from and --cluster-name give what only a run knows", step.ID, unknown.Text)
		}
		view.Steps = append(view.Steps, report.RenderedStep{ID: step.ID, Objects: objects})
	}
	for _, warning := range release.Warnings() {
		a.warnf("%s", warning)
	}
	view.Warnings = a.warnings.All()
	return result{view: view}, nil
}

func defaultTarget(s *site) (version.Target, error) {
	workspace, err := s.settings.ReadWorkspace()
	switch folders := s.tree.Folders; {
	case err != nil || !workspace.Target.Version.IsZero():
		return workspace.Target, err
	case len(folders) == 0:
		return version.Target{}, plan.Usagef("%s has no release folder, such as v1.0", s.tree.Dir)
	default:
		return version.Target{Version: folders[len(folders)-1].Version.First()}, nil
	}
}
