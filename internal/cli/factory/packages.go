package factory

import (
	"cmp"
	"context"
	"io"
	"os"
	"regexp"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/step-upgrade/step/internal/oci"
	"github.com/step-upgrade/step/internal/oci/cosign"
	"github.com/step-upgrade/step/internal/pack"
	"github.com/step-upgrade/step/internal/plan"
	"github.com/step-upgrade/step/internal/prose"
	"github.com/step-upgrade/step/internal/steps"
	"github.com/step-upgrade/step/internal/steps/document"
)

// This file opens packages, with the keys that the operator gives.

const maxKeySize = 1 << 20

// Registries is the one client of a command.
func (f *Factory) Registries() *oci.Client { return f.registries() }

// TreeDir is the folder that has the tree.
func (f *Factory) TreeDir() string {
	if f.Packed != nil {
		return f.Packed.Dir
	}
	return f.Flags.Dir
}

// ReadKey takes a file, env://NAME or a key's own text, as the value of a flag.
func (f *Factory) ReadKey(flag, given string) ([]byte, error) {
	var source io.Reader
	name, inVariable := strings.CutPrefix(given, "env://")
	switch {
	case inVariable && f.Env.Get(name) == "":
		return nil, plan.Usagef("%s: the variable %s is not set", flag, name)
	case inVariable:
		source = strings.NewReader(f.Env.Get(name))
	case strings.Contains(given, "-----") || strings.Contains(strings.TrimSpace(given), "\n"):
		source = strings.NewReader(given)
	case strings.Contains(given, "://"):
		return nil, plan.Usagef("%s takes a file, env://NAME or the key itself; for a key in a KMS, cosign can sign, and print the public key", flag)
	default:
		file, err := os.Open(given)
		if err != nil {
			return nil, plan.Usagef("%s: %v", flag, err)
		}
		defer file.Close()
		source = file
	}
	text, err := io.ReadAll(document.NewReader(io.LimitReader(source, maxKeySize)))
	if err != nil {
		return nil, plan.Usagef("%s: %v", flag, err)
	}
	return indent.ReplaceAll(text, nil), nil
}

// indent is what a key gets when it is pasted into YAML or a mail.
var indent = regexp.MustCompile(`(?m)^[ \t]+`)

func (f *Factory) readKeys() (*cosign.PublicKeys, error) {
	if f.Flags.Key == "" {
		return nil, nil
	}
	text, err := f.ReadKey("--key", f.Flags.Key)
	if err != nil {
		return nil, err
	}
	keys, err := cosign.ParsePublicKeys(text)
	if err != nil {
		return nil, plan.Usagef("--key %v", err)
	}
	return keys, nil
}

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
				strings.Join(prose.FirstFew(paths, shown), ", "))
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

// packageFlags name the package so that a pasted command gets the very same.
func (f *Factory) packageFlags() (pairs [][2]string) {
	if f.Package == nil {
		return nil
	}
	at := f.Package.At
	hasKey := canBeReadAgain(f.Flags.Key) && f.CI.FilesLast()
	if at.Ref != "" || !hasKey {
		at.Digest = f.Package.Digest()
	}
	pairs = append(pairs, [2]string{"--package", at.String()})
	if hasKey {
		pairs = append(pairs, [2]string{"--key", f.Flags.Key})
	}
	return pairs
}
