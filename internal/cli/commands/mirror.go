package commands

import (
	"context"
	"slices"

	"github.com/spf13/pflag"

	"github.com/step-upgrade/step/internal/cli/factory"
	"github.com/step-upgrade/step/internal/cli/flags"
	"github.com/step-upgrade/step/internal/image"
	"github.com/step-upgrade/step/internal/pack"
	"github.com/step-upgrade/step/internal/plan"
	"github.com/step-upgrade/step/internal/report"
)

func mirrorCommand() Command {
	return Command{
		Use:     "mirror REGISTRY",
		Short:   "Copy the images of a package, or of a release, to a site's registry",
		Group:   GroupShip,
		Options: &mirrorOptions{},
		Args:    oneArgument("the registry, such as registry.example.com/shop"),
		Examples: []string{
			"mirror registry.site.example/shop --package shop-v1.2.tar --key cosign.pub",
			"mirror registry.site.example/shop --to v1.2   # from their sources",
		},
		SharedFlags: treeFlags("plain-http", "log-format"),
	}
}

type mirrorOptions struct {
	rendering
	withPackage bool
}

func (o *mirrorOptions) AddFlags(set *pflag.FlagSet) {
	o.addFlags(set)
	flags.AddSwitch(set, &o.withPackage, "with-package", "also copy the package itself, to REGISTRY/packages/NAME:VERSION")
}

func (o *mirrorOptions) Run(ctx context.Context, f *factory.Factory, args []string) (Result, error) {
	registry, err := image.ParseRegistry(args[0])
	switch {
	case err != nil:
		return Result{}, plan.Usagef("%v", err)
	case registry == image.NoRegistry:
		return Result{}, plan.Usagef("mirror needs a registry to copy to")
	case o.withPackage && f.Package == nil:
		return Result{}, plan.Usagef("--with-package goes with --package")
	}
	images, err := o.images(ctx, f)
	if err != nil {
		return Result{}, err
	}
	mirror := &pack.Mirror{Client: f.Registries(), Registry: registry, Package: f.Package}
	if err := mirror.AddImages(ctx, images); err != nil {
		return Result{}, err
	}
	view := &report.Mirror{Registry: registry, Images: []report.Image{}}
	if o.withPackage {
		at, err := mirror.AddPackage(ctx)
		if err != nil {
			return Result{}, err
		}
		view.Package = at.String()
	}
	if view.SentBytes, err = mirror.Run(ctx); err != nil {
		return Result{}, err
	}
	for _, one := range mirror.Copies {
		view.Images = append(view.Images, report.Image{Image: registry.Place(one.From), Source: one.From, Digest: one.To.Digest()})
	}
	view.Warnings = f.Output.Warnings.All()
	return Result{View: view}, nil
}

// images are those that a package lists. With --values, or without a package, they include what the release has with those.
func (o *mirrorOptions) images(ctx context.Context, f *factory.Factory) (images []pack.Image, err error) {
	if f.Package != nil {
		images = slices.Clone(f.Package.Images)
		if len(f.Flags.Values) == 0 {
			return images, nil
		}
	}
	_, list, err := o.listImages(ctx, f)
	for _, ref := range list.Refs() {
		if !slices.ContainsFunc(images, func(one pack.Image) bool { return one.Ref == ref }) {
			images = append(images, pack.Image{Ref: ref})
		}
	}
	return images, err
}
