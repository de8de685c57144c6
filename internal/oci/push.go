package oci

import (
	"bytes"
	"context"
	"errors"
	"io"
	"slices"
	"sync/atomic"

	"github.com/opencontainers/go-digest"
	"golang.org/x/sync/errgroup"

	"github.com/step-upgrade/step/internal/image"
)

// This file puts artifacts in registries. All blobs go first, and tags last, so no tag ever names what is not whole.

// atOnce is how many blobs, or manifests, are on their way.
const atOnce = 6

// Delivery is an artifact with its place. If that has no tag, the artifact is known only by its digest.
type Delivery struct {
	Artifact
	To image.Ref
}

// Each calls work for some items, a few at a time, until one fails.
func Each[T any](ctx context.Context, items []T, work func(ctx context.Context, i int, item T) error) error {
	group, limited := errgroup.WithContext(ctx)
	group.SetLimit(atOnce)
	for i, item := range items {
		group.Go(func() error { return work(limited, i, item) })
	}
	err := group.Wait()
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

// Push returns how many bytes of blobs it has sent. It sends none that the registry has, in any repository of the deliveries.
func (c *Client) Push(ctx context.Context, deliveries []Delivery) (sent int64, err error) {
	var blobs []Blob
	places := map[digest.Digest][]image.Ref{}
	for _, d := range deliveries {
		for _, b := range d.Blobs {
			if places[b.Digest] == nil {
				blobs = append(blobs, b)
			}
			if !slices.ContainsFunc(places[b.Digest], func(other image.Ref) bool { return other.Repository() == d.To.Repository() }) {
				places[b.Digest] = append(places[b.Digest], d.To)
			}
		}
	}
	p := &push{Client: c, meter: c.startMeter(blobs)}
	defer p.meter.stop()
	err = Each(ctx, blobs, func(ctx context.Context, _ int, b Blob) error { return p.putBlob(ctx, b, places[b.Digest]) })
	for _, put := range []func(context.Context, int, Delivery) error{p.putManifests, p.putTag} {
		if err == nil {
			err = Each(ctx, deliveries, put)
		}
	}
	return p.sent.Load(), err
}

type push struct {
	*Client
	meter *meter
	sent  atomic.Int64
}

// putBlob sends a blob once, and has the registry link it to the other repositories.
func (p *push) putBlob(ctx context.Context, b Blob, places []image.Ref) error {
	var holder image.Ref
	var lacking []image.Ref
	for _, place := range places {
		exists, err := p.Repository(ctx, place).Blobs().Exists(ctx, b.Descriptor)
		switch {
		case err != nil:
			return Explain(place.Repository(), err)
		case exists:
			holder = place
		default:
			lacking = append(lacking, place)
		}
	}
	if holder != "" {
		p.meter.done.Add(b.Size)
	}
	for _, place := range lacking {
		if holder == "" || !p.link(ctx, b, holder, place) {
			err := p.stream(ctx, b, p.meter, func(r io.Reader) error {
				return Explain(place.Repository(), p.Repository(ctx, place).Blobs().Push(ctx, b.Descriptor, r))
			})
			if err != nil {
				return err
			}
			p.sent.Add(b.Size)
		}
		holder = place
	}
	return nil
}

// link reports whether the registry could. If not, sending the blob will either work, or show what is wrong.
func (p *push) link(ctx context.Context, b Blob, from, to image.Ref) bool {
	withoutContent := func() (io.ReadCloser, error) { return nil, errors.ErrUnsupported }
	return p.Repository(ctx, to).Mount(ctx, b.Descriptor, p.Repository(ctx, from).Reference.Repository, withoutContent) == nil
}

func (p *push) putManifests(ctx context.Context, _ int, d Delivery) error {
	manifests := p.Repository(ctx, d.To).Manifests()
	for _, m := range d.Manifests {
		exists, err := manifests.Exists(ctx, m.Descriptor)
		// A registry without the referrers API lists a signature only once it has been pushed in full.
		if err == nil && (!exists || m.Body.Subject != nil) {
			err = manifests.Push(ctx, m.Descriptor, bytes.NewReader(m.Data))
		}
		if err != nil {
			return Explain(d.To.Repository(), err)
		}
	}
	return nil
}

// putTag leaves a tag alone that is right, as a registry may allow no change to it.
func (p *push) putTag(ctx context.Context, _ int, d Delivery) error {
	if d.To.Tag() == "" {
		return nil
	}
	repository := p.Repository(ctx, d.To)
	root := d.Root()
	now, err := repository.Resolve(ctx, d.To.Tag())
	if IsAbsent(err) || (err == nil && now.Digest != root.Digest) {
		err = repository.PushReference(ctx, root.Descriptor, bytes.NewReader(root.Data), d.To.Tag())
	}
	return Explain(string(d.To), err)
}
