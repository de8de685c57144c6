package commands

import (
	"context"
	"slices"

	"github.com/spf13/pflag"

	"github.com/step-upgrade/step/internal/cli/factory"
	"github.com/step-upgrade/step/internal/image"
	"github.com/step-upgrade/step/internal/report"
	"github.com/step-upgrade/step/internal/steps"
	"github.com/step-upgrade/step/internal/upgrade"
)

func imagesCommand() Command {
	return Command{
		Use:         "images",
		Short:       "List the images that a release uses, wherever its objects name them",
		Group:       GroupShip,
		Options:     &imagesOptions{},
		Examples:    []string{"images --to v1.2 --cluster-name prod", "images -o json   # also says where each is named"},
		SharedFlags: treeFlags("registry", "context", "kubeconfig"),
	}
}

type imagesOptions struct{ rendering }

func (o *imagesOptions) AddFlags(set *pflag.FlagSet) { o.addFlags(set) }

func (o *imagesOptions) Run(ctx context.Context, f *factory.Factory, _ []string) (Result, error) {
	r, list, err := o.listImages(ctx, f)
	if err != nil {
		return Result{}, err
	}
	view := &report.Images{Target: r.to, Images: []report.Image{}, Warnings: f.Output.Warnings.All()}
	for _, ref := range list.Refs() {
		one := report.Image{Image: r.facts.Images.Move(ref, false), Digest: ref.Digest(), Places: list[ref]}
		if one.Image != ref {
			one.Source = ref
		}
		if f.Packed != nil {
			one.Digest = f.Packed.Images[ref]
		}
		view.Images = append(view.Images, one)
	}
	return Result{View: view}, nil
}

// listImages lists those of the target's release.
func (o *rendering) listImages(ctx context.Context, f *factory.Factory) (openedRelease, image.List, error) {
	defer f.Reading.Begin()()
	r, err := o.open(ctx, f)
	if err != nil {
		return r, nil, err
	}
	list, err := imagesOf(ctx, f, r.engine, r.release, r.facts)
	return r, list, err
}

// imagesOf gives each warning once.
func imagesOf(ctx context.Context, f *factory.Factory, engine *upgrade.Engine, release *steps.Release, facts steps.Facts) (image.List, error) {
	list, warnings, err := engine.Drivers.Images(ctx, release, facts)
	for _, warning := range warnings {
		if !slices.Contains(f.Output.Warnings.All(), warning) {
			f.Output.Warnf("%s", warning)
		}
	}
	return list, err
}
