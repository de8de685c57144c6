package cli

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/step-upgrade/step/internal/report"
	"github.com/step-upgrade/step/internal/steps"
)

func (a *app) validateCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "validate", Short: "Check a tree, without a cluster", Args: noArguments}
	return a.runs(cmd, func(ctx context.Context, _ []string) (result, error) { return a.validate(ctx) })
}

// validate checks the tree once for each cluster that has values of its own, or else once.
func (a *app) validate(ctx context.Context) (result, error) {
	defer a.reading.Begin()()
	first, _ := a.readTree()
	view := &report.Validation{Dir: a.flags.dir}
	var problems steps.Problems
	var err error
	view.Clusters, err = first.tree.Clusters()
	if named := strings.TrimSpace(cmp.Or(a.flags.clusterName, a.flags.context)); named != "" && (err != nil || len(view.Clusters) > 0) && !slices.Contains(view.Clusters, named) {
		view.Clusters = append(view.Clusters, named)
	}
	problems.Add(err)

	flags, checked, passes := a.flags, map[string]bool{}, max(1, len(view.Clusters))
	var faults []steps.Problem
	clustersOf := map[steps.Problem][]string{}
	for i := range passes {
		if len(view.Clusters) > 0 {
			flags.clusterName = view.Clusters[i]
		}
		err := a.validateOnce(ctx, flags, first.tree, checked, view)
		if steps.ProblemsIn(err) == nil {
			problems.Add(err)
		}
		for _, fault := range steps.ProblemsIn(err) {
			if clustersOf[*fault] == nil {
				faults = append(faults, *fault)
			}
			clustersOf[*fault] = append(clustersOf[*fault], flags.clusterName)
		}
	}
	for _, fault := range faults {
		if only := clustersOf[fault]; len(only) < passes {
			fault.Text += " (for " + strings.Join(only, ", ") + ")"
		}
		problems.Add(&fault)
	}
	if err := problems.Err(); err != nil {
		return result{}, err
	}
	return result{view: view}, nil
}

func (a *app) validateOnce(ctx context.Context, flags globalFlags, opened *steps.Tree, checked map[string]bool, view *report.Validation) error {
	var problems steps.Problems
	s, err := a.readSettingsWith(flags, steps.NeedAll)
	problems.Add(err)
	s.tree, err = opened.Reopen(s.settings)
	problems.Add(err)
	releases, err := s.tree.ReadAll()
	problems.Add(err)
	workspace, err := s.settings.ReadWorkspace()
	problems.Add(err)
	if a.hasTree() && len(releases) == 0 {
		problems.Addf(a.flags.dir, 0, "has no release folder, such as v1.0")
	}
	engine := a.engine(s)
	var warnings []string
	view.Releases = nil
	for _, release := range releases {
		more, err := engine.Validate(ctx, release, checked)
		problems.Add(err)
		warnings, view.Releases = append(warnings, more...), append(view.Releases, report.ValidRelease{Name: release.Name, Steps: release.IDs()})
	}
	for _, warning := range slices.Concat(warnings, engine.Drivers.LintSettings(), s.tree.IdleIgnores(), workspace.Warnings) {
		if !slices.Contains(view.Warnings, warning) {
			view.Warnings = append(view.Warnings, warning)
		}
	}
	return problems.Err()
}
