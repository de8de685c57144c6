package commands

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/step-upgrade/step/internal/cli/factory"
	"github.com/step-upgrade/step/internal/image"
	"github.com/step-upgrade/step/internal/pack"
	"github.com/step-upgrade/step/internal/plan"
	"github.com/step-upgrade/step/internal/steps"
	"github.com/step-upgrade/step/internal/upgrade"
	"github.com/step-upgrade/step/internal/version"
)

// This file reads the tree for step package, once for each cluster.

// asCluster reads the tree as a site will. With no name, it has no cluster's values, and the kubeconfig at hand has no say.
func asCluster(f *factory.Factory, name string) *factory.Factory {
	f = f.InContext(cmp.Or(name, steps.ClusterHole))
	f.Flags.ClusterName = name
	f.AnyCluster = name == ""
	f.EveryStep = true
	return f
}

// gathering is what has been found for all clusters so far.
type gathering struct {
	*packageOptions
	files *pack.Files
	refs  []image.Ref
	trees map[string]*steps.Tree // by cluster
}

func (o *packageOptions) gather(ctx context.Context, f *factory.Factory, to pack.Location) (*pack.Draft, []image.Ref, error) {
	defer f.Reading.Begin()()
	first, err := o.chooseTargetAndClusters(f)
	if err != nil {
		return nil, nil, err
	}
	g := &gathering{packageOptions: o, files: pack.NewFiles(f.Flags.Dir), trees: map[string]*steps.Tree{}}
	g.files.Bar(o.signKey, "it is the private key")
	g.files.Bar(to.Path, "it is the package itself")
	names := o.clusters
	if names == nil {
		names = []string{""}
	}
	for _, name := range names {
		if err := g.readTree(ctx, asCluster(f, name)); err != nil {
			return nil, nil, g.forCluster(name, err)
		}
	}
	chosen, err := g.files.Choose(ctx, o.clusters, o.allClusters)
	if err != nil {
		return nil, nil, err
	}
	contents := pack.Contents{Name: first.Settings.Name, Version: o.to, Clusters: o.clusters}
	draft, err := pack.NewDraft(contents, g.files, chosen, first.Settings.Path)
	if err != nil {
		return nil, nil, err
	}
	draft.Warnings = g.files.Warnings
	slices.Sort(g.refs)
	return draft, slices.Compact(g.refs), g.checkUnpacked(ctx, f, draft)
}

// chooseTargetAndClusters fills in what the flags leave open. It returns the tree as read without any cluster's values.
func (o *packageOptions) chooseTargetAndClusters(f *factory.Factory) (*factory.Instance, error) {
	first, err := asCluster(f, "").ReadTree()
	if err != nil {
		return nil, err
	}
	if o.to.Version, err = o.target(first); err != nil {
		return nil, err
	}
	if first.Tree.Folder(o.to.Version.Release()) == nil {
		return nil, plan.Usagef("%s has no folder for %s", f.Flags.Dir, o.to.Version.Release())
	}
	if o.from.Release().Compare(o.to.Version.Release()) > 0 {
		return nil, plan.Usagef("--from %s is later than %s", o.from, o.to)
	}
	if o.allClusters {
		o.clusters = steps.ClustersIn(steps.OwnersOf(first.Tree.ValuesPatterns()))
	}
	slices.Sort(o.clusters)
	o.clusters = slices.Compact(o.clusters)
	return first, nil
}

func (g *gathering) forCluster(name string, err error) error {
	for _, problem := range steps.ProblemsIn(err) {
		switch {
		case len(g.clusters) > 1:
			problem.Text += " (for " + name + ")"
		case name == "" && strings.Contains(problem.Text, steps.ClusterHole):
			problem.Text = strings.ReplaceAll(problem.Text, steps.ClusterHole, "CLUSTER") + "; the cluster's name chooses it, so give --cluster-name or --all-clusters"
		case name == "" && strings.Contains(problem.Text, " is not set"):
			problem.Text += "; give --cluster-name to pack a cluster's values, or --values for samples that are not packed"
		}
	}
	return err
}

// readTree gathers one cluster's files and images. It reports the faults of the releases that a site may run.
func (g *gathering) readTree(ctx context.Context, f *factory.Factory) error {
	f.Keep = g.files
	instance, err := f.ReadTree()
	if err != nil {
		return err
	}
	instance.Assumed = g.assumed
	engine := f.Engine(instance)
	g.trees[f.Flags.ClusterName] = instance.Tree
	var problems steps.Problems
	problems.Add(instance.Tree.Outline(version.Release{}, g.to.Version.Release()))
	for _, folder := range g.folders(instance.Tree) {
		problems.Add(g.addRelease(ctx, f, engine, folder))
	}
	if problems.Err() == nil {
		g.files.AddTree(instance.Tree, g.to.Version.Release())
	}
	return problems.Err()
}

// folders lists those from --from up to the target.
func (g *gathering) folders(tree *steps.Tree) []*steps.Folder {
	return slices.DeleteFunc(slices.Clone(tree.Folders), func(folder *steps.Folder) bool {
		return folder.Version.Compare(g.from.Release()) < 0 || folder.Version.Compare(g.to.Version.Release()) > 0
	})
}

func (g *gathering) addRelease(ctx context.Context, f *factory.Factory, engine *upgrade.Engine, folder *steps.Folder) error {
	release, err := engine.ReadRelease(folder.Version)
	if err != nil {
		return err
	}
	to := folder.Version.First()
	if folder.Version == g.to.Version.Release() {
		to = g.to.Version
	}
	facts, err := g.facts(to)
	if err != nil {
		return err
	}
	for _, step := range release.Steps {
		warning := step.Path + " is turned off, and its values are not set. So its chart, inputs and images are not packed; --values gives samples"
		if step.Kind == steps.Off && !slices.Contains(g.files.Warnings, warning) {
			g.files.Warnings = append(g.files.Warnings, warning)
		}
	}
	if err := engine.CheckAllButScripts(release); err != nil {
		return err
	}
	list, err := imagesOf(ctx, f, engine, release, facts)
	g.refs = append(g.refs, list.Refs()...)
	return err
}

// checkUnpacked unpacks the draft, and refuses it unless each cluster finds the same steps there.
func (g *gathering) checkUnpacked(ctx context.Context, f *factory.Factory, draft *pack.Draft) error {
	p := draft.Try()
	defer p.Close()
	packed, err := p.Unpack(ctx, f.Flags.Dir)
	if err != nil {
		return err
	}
	var problems steps.Problems
	for name, tree := range g.trees {
		inPackage := asCluster(f, name)
		inPackage.Packed = packed
		inPackage.Flags.Settings = ""
		unpacked, err := inPackage.ReadTree()
		problems.Add(err)
		for _, folder := range g.folders(tree) {
			copied, err := unpacked.Tree.Read(folder.Version)
			problems.Add(err)
			problems.Add(sameSteps(tree.Known(folder.Version), copied))
		}
	}
	return problems.Err()
}

func sameSteps(release, copied *steps.Release) error {
	var problems steps.Problems
	for _, step := range release.Steps {
		var other steps.Step
		if copied != nil {
			other, _ = copied.Step(step.ID)
		}
		if other.Digest != step.Digest {
			problems.Addf(step.Path, 0, "would be another step in the package; does it read a file through a link that leads to another folder?")
		}
	}
	return problems.Err()
}
