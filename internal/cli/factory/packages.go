package factory

import (
	"cmp"
	"context"

	"github.com/opencontainers/go-digest"

	"github.com/step-upgrade/step/internal/oci"
	"github.com/step-upgrade/step/internal/oci/cosign"
	"github.com/step-upgrade/step/internal/pack"
	"github.com/step-upgrade/step/internal/plan"
	"github.com/step-upgrade/step/internal/prose"
	"github.com/step-upgrade/step/internal/steps"
)

// This file opens packages.

// Registries is the one client of a command.
func (f *Factory) Registries() *oci.Client { return f.registries() }

// OpenPackage checks and unpacks that of --package, which then is the tree.
func (f *Factory) OpenPackage(ctx context.Context) error {
	if f.Flags.Package == "" {
		return nil
	}
	at, err := pack.ParseLocation(f.Flags.Package)
	switch {
	case err != nil:
		return plan.Usagef("--package: %v", err)
	case at.Digest != "" && f.Flags.Digest != "" && at.Digest != f.Flags.Digest:
		return plan.Usagef("--package and --digest name two digests; give one")
	}
	at.Digest = cmp.Or(at.Digest, f.Flags.Digest)
	keys, err := f.keys()
	if err != nil {
		return err
	}
	f.Package, f.Packed, err = f.unpack(ctx, at, keys)
	return err
}

func (f *Factory) unpack(ctx context.Context, at pack.Location, keys *cosign.PublicKeys) (*pack.Package, *steps.Packed, error) {
	p, err := pack.Open(ctx, f.Registries(), at, keys)
	if err != nil {
		return nil, nil, err
	}
	f.opened.packages = append(f.opened.packages, p)
	packed, err := p.Unpack(ctx, f.Flags.Dir)
	if err != nil {
		return nil, nil, err
	}
	return p, packed, nil
}

// KeepWritten spares the unpacked trees into which scripts have written, and says so.
func (f *Factory) KeepWritten() {
	const shown = 3
	for _, p := range f.opened.packages {
		if paths := p.KeepIfWritten(); paths != nil {
			f.Output.Warnf("scripts have written into the unpacked package, which no later run sees. Move what you need, and remove that folder: %s",
				prose.List(paths, shown))
		}
	}
}

// openPrevious needs no key for a package that has its digest beside it, or on record.
func (f *Factory) openPrevious(ctx context.Context, source string, recorded digest.Digest) (*steps.Packed, error) {
	at, err := pack.ParseLocation(source)
	if err != nil {
		return nil, plan.Usagef("--previous: %v", err)
	}
	var keys *cosign.PublicKeys
	if at.Digest == "" {
		if keys, err = f.keys(); err != nil {
			return nil, err
		}
	}
	if keys == nil {
		at.Digest = cmp.Or(at.Digest, recorded)
	}
	_, packed, err := f.unpack(ctx, at, keys)
	return packed, err
}
