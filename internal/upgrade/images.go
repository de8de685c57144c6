package upgrade

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/opencontainers/go-digest"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/image"
	"github.com/step-upgrade/step/internal/oci"
	"github.com/step-upgrade/step/internal/plan"
	"github.com/step-upgrade/step/internal/steps"
)

// This file lists a plan's images, and asks the site's registry about them.

// registryTimeout is how long the registry has to answer for one image.
const registryTimeout = 15 * time.Second

// imageCache keeps what is costly to find out, since a run plans again at each look at a lock that it waits for.
type imageCache struct {
	lists   map[*steps.Release]image.List
	answers map[image.Ref]registryAnswer
	// unreachable is why the registry is not asked again.
	unreachable error
}

type registryAnswer struct {
	digest digest.Digest
	err    error
}

func (e *Engine) images() plan.Images {
	images := plan.Images{Flag: e.Registry, Setting: e.Settings.Registry}
	if packed := e.Settings.Packed(); packed != nil {
		images.Packed = packed.Images
	}
	return images
}

// RelocationWithoutRecord is that of a command that only renders. It is nil if there is no registry.
func (e *Engine) RelocationWithoutRecord() *image.Relocation {
	images := e.images()
	registry, _ := images.Registry(checkpoint.New(e.Settings.Name))
	relocation := registry.Relocation()
	if relocation != nil {
		relocation.Pins = images.Packed
	}
	return relocation
}

// checkAppliedImages is for the commands that take the applied version as it is.
func (e *Engine) checkAppliedImages(record *checkpoint.Record, release *steps.Release) error {
	images := e.images()
	if packed := e.Settings.Packed(); packed != nil && packed.Version.Version != record.Applied.Version {
		images.Packed = nil // A later package may have the same tag for another image.
	}
	return images.CheckApplied(record, release)
}

// relocate follows each decision to run an upgrade or a rollback.
func (e *Engine) relocate(ctx context.Context, record *checkpoint.Record, first *plan.Plan) error {
	if first.Upgrade == nil {
		return e.checkAppliedImages(record, first.Release)
	}
	images := e.images()
	images.NamesRegistry = func(release *steps.Release, step steps.Step) bool { return e.namesRegistry(ctx, release, step) }
	registry, _ := images.Registry(record)
	find := func(ref image.Ref) digest.Digest {
		placed := registry.Name.Place(ref)
		e.askRegistry(ctx, []image.Ref{placed})
		return e.imageCache.answers[placed].digest
	}
	for _, p := range append([]*plan.Plan{first}, first.Ahead...) {
		var list image.List
		if p.MovesImages(record, images) {
			list = e.imagesOf(ctx, p)
		}
		if err := p.Relocate(record, images, list, find); err != nil {
			return err
		}
	}
	return context.Cause(ctx)
}

func (e *Engine) namesRegistry(ctx context.Context, release *steps.Release, step steps.Step) bool {
	if step.Kind == steps.Script {
		return e.namesIn(release).Read(ctx, step).Text.Has(steps.VarRegistry)
	}
	sources, err := step.Sources()
	return err != nil || slices.ContainsFunc(sources, func(s steps.Source) bool { return bytes.Contains(s.Text, []byte("upgrade.registry")) })
}

func (e *Engine) imagesOf(ctx context.Context, p *plan.Plan) image.List {
	if _, listed := e.imageCache.lists[p.Release]; !listed {
		// A step with a fault reports that in its own preflight, or when it runs.
		e.imageCache.lists[p.Release], _, _ = e.Drivers.Images(ctx, p.Release, p.Upgrade.Facts())
	}
	return e.imageCache.lists[p.Release]
}

// askRegistry asks about each image once. Once a request gets no answer, it takes the registry to be out of reach.
func (e *Engine) askRegistry(ctx context.Context, refs []image.Ref) {
	cache := &e.imageCache
	refs = slices.DeleteFunc(slices.Clone(refs), func(ref image.Ref) bool { return cache.answers[ref] != registryAnswer{} })
	answers := make([]registryAnswer, len(refs))
	if cache.unreachable == nil && e.Registries != nil {
		cache.unreachable = oci.Each(ctx, refs, func(ctx context.Context, i int, ref image.Ref) error {
			ctx, cancel := context.WithTimeout(ctx, registryTimeout)
			defer cancel()
			found, err := e.Registries.Resolve(ctx, ref)
			if oci.IsUnreachable(err) {
				return err
			}
			answers[i] = registryAnswer{digest: found.Digest, err: err}
			return nil
		})
	}
	for i, ref := range refs {
		cache.answers[ref] = answers[i]
	}
}

// checkImages is part of preflight. Nodes may reach a registry, and have a login, where the runner has neither. So only a plain "no" refuses.
func (e *Engine) checkImages(ctx context.Context, first *plan.Plan) error {
	for _, p := range append([]*plan.Plan{first}, first.Ahead...) {
		if len(p.Images) == 0 {
			continue
		}
		wanted := p.WantedImages()
		refs := slices.Sorted(maps.Keys(wanted))
		e.askRegistry(ctx, refs)
		whyUnknown := e.imageCache.unreachable
		var lacking []string
		for _, ref := range refs {
			switch answer := e.imageCache.answers[ref]; {
			case oci.IsAbsent(answer.err):
				lacking = append(lacking, string(ref))
			case answer.err != nil:
				whyUnknown = cmp.Or(whyUnknown, answer.err)
			case answer.digest != "" && wanted[ref] != "" && answer.digest != wanted[ref]:
				lacking = append(lacking, fmt.Sprintf("%s, as that tag has another image than %.19s", ref, wanted[ref]))
			}
		}
		if err := cmp.Or(context.Cause(ctx), p.RefuseLacking(lacking)); err != nil {
			return err
		}
		if whyUnknown != nil && p == first {
			first.Warnings = append(first.Warnings, fmt.Sprintf("cannot tell whether the registry has the images: %v", whyUnknown))
		}
	}
	return nil
}
