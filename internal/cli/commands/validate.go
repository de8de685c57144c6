package commands

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/step-upgrade/step/internal/cli/factory"
	"github.com/step-upgrade/step/internal/prose"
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
	var found mistakes
	for _, name := range clusters {
		forCluster := f.Copy()
		forCluster.Flags.ClusterName = name
		err := v.pass(ctx, forCluster)
		if steps.ProblemsIn(err) == nil {
			problems.Add(err)
		}
		for _, fault := range steps.ProblemsIn(err) {
			found.add(*fault, name)
		}
	}
	for _, m := range found.inOrder {
		problems.Add(m.problem(len(clusters)))
	}
	if err := problems.Err(); err != nil {
		return Result{}, err
	}
	return Result{View: v.view}, nil
}

// mistakes joins what the passes find, so that each is reported once.
type mistakes struct {
	inOrder []*mistake
	byPlace map[steps.Problem]*mistake
}

// mistake is a fault as it was first found, with the clusters that have it.
type mistake struct {
	first    steps.Problem
	clusters []string
	// varies is set if its text is another for some release or cluster.
	varies bool
}

func (all *mistakes) add(fault steps.Problem, cluster string) {
	key := fault
	if key.About != "" {
		key.Text = ""
	}
	if all.byPlace == nil {
		all.byPlace = map[steps.Problem]*mistake{}
	}
	m := all.byPlace[key]
	if m == nil {
		m = &mistake{first: fault}
		all.byPlace[key] = m
		all.inOrder = append(all.inOrder, m)
	}
	m.clusters = slices.Compact(append(m.clusters, cluster))
	m.varies = m.varies || fault.Text != m.first.Text
}

func (m *mistake) problem(clusters int) *steps.Problem {
	const shown = 10
	fault := m.first
	switch {
	case len(m.clusters) < clusters:
		fault.Text += " (for " + prose.List(m.clusters, shown) + ")"
	case m.varies && clusters > 1:
		fault.Text += " (for every cluster)"
	case m.varies:
		fault.Text += " (and in other releases)"
	}
	return &fault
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
	for _, warning := range slices.Concat(warnings, engine.Drivers.LintSettings(), instance.Tree.IdleIgnores(), steps.UnusedValues(releases), workspace.Warnings) {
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
