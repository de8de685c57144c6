package commands

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/step-upgrade/step/internal/cli/factory"
	"github.com/step-upgrade/step/internal/report"
	"github.com/step-upgrade/step/internal/steps"
)

func validateCommand() Command {
	return Command{
		Use:         "validate",
		Short:       "Check a tree, without a cluster",
		Group:       GroupSetUp,
		Options:     validateOptions{},
		Examples:    []string{"validate", "validate --dir platform/upgrades"},
		SharedFlags: treeFlags(),
	}
}

type validateOptions struct{ noFlags }

// Run checks the tree once for each cluster that has values of its own, or else once.
func (validateOptions) Run(ctx context.Context, f *factory.Factory, _ []string) (Result, error) {
	defer f.Reading.Begin()()
	first, _ := f.ReadTree() // Each pass finds these faults again.
	var problems steps.Problems
	clusters, err := clustersToValidate(f, first.Tree)
	problems.Add(err)

	problems.Add(checkFleetFile(f))
	v := validation{
		tree:    first.Tree,
		checked: map[string]bool{},
		view:    &report.Validation{Dir: cmp.Or(f.Flags.Package, f.Flags.Dir), Clusters: clusters},
	}
	if len(clusters) == 0 {
		clusters = []string{f.Flags.ClusterName}
	}
	var faults []steps.Problem
	clustersOf := map[steps.Problem][]string{}
	for _, name := range clusters {
		forCluster := f.Copy()
		forCluster.Flags.ClusterName = name
		err := v.pass(ctx, forCluster)
		if steps.ProblemsIn(err) == nil {
			problems.Add(err)
		}
		for _, fault := range steps.ProblemsIn(err) {
			if clustersOf[*fault] == nil {
				faults = append(faults, *fault)
			}
			clustersOf[*fault] = append(clustersOf[*fault], name)
		}
	}
	for _, fault := range faults {
		if only := clustersOf[fault]; len(only) < len(clusters) {
			fault.Text += " (for " + strings.Join(only, ", ") + ")"
		}
		problems.Add(&fault)
	}
	if err := problems.Err(); err != nil {
		return Result{}, err
	}
	return Result{View: v.view}, nil
}

// clustersToValidate lists those that have values of their own. If the tree has such values, it adds the cluster that the flags name.
func clustersToValidate(f *factory.Factory, tree *steps.Tree) ([]string, error) {
	clusters, err := tree.Clusters()
	named := strings.TrimSpace(cmp.Or(f.Flags.ClusterName, f.Flags.Context))
	if named != "" && (err != nil || len(clusters) > 0) && !slices.Contains(clusters, named) {
		clusters = append(clusters, named)
	}
	return clusters, err
}

// validation is what the passes share.
type validation struct {
	tree    *steps.Tree
	checked map[string]bool
	view    *report.Validation
}

func (v validation) pass(ctx context.Context, f *factory.Factory) error {
	var problems steps.Problems
	instance, err := f.ReadSettings(steps.NeedAll)
	problems.Add(err)
	instance.Tree, err = v.tree.Reopen(instance.Settings)
	problems.Add(err)
	releases, err := instance.Tree.ReadAll()
	problems.Add(err)
	workspace, err := instance.Settings.ReadWorkspace()
	problems.Add(err)
	if f.HasTree() && len(releases) == 0 {
		problems.Addf(f.Flags.Dir, 0, "has no release folder, such as v1.0")
	}
	engine := f.Engine(instance)
	var warnings []string
	v.view.Releases = nil
	for _, release := range releases {
		more, err := engine.Validate(ctx, release, v.checked)
		problems.Add(err)
		warnings = append(warnings, more...)
		v.view.Releases = append(v.view.Releases, report.ValidRelease{Name: release.Name, Steps: release.IDs()})
	}
	for _, warning := range slices.Concat(warnings, engine.Drivers.LintSettings(), instance.Tree.IdleIgnores(), workspace.Warnings) {
		if !slices.Contains(v.view.Warnings, warning) {
			v.view.Warnings = append(v.view.Warnings, warning)
		}
	}
	return problems.Err()
}

// checkFleetFile finds the faults that need no kubeconfig, if the tree has such a file.
func checkFleetFile(f *factory.Factory) error {
	path, err := steps.FindFleet(f.TreeDir())
	if path != "" {
		_, err = steps.ReadFleet(path)
	}
	return err
}
