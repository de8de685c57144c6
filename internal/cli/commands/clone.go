package commands

import (
	"cmp"
	"context"
	"strings"

	"github.com/spf13/pflag"

	"github.com/step-upgrade/step/internal/ci/tekton"
	"github.com/step-upgrade/step/internal/cli/factory"
	"github.com/step-upgrade/step/internal/cli/flags"
)

// cloneCommand is the Tekton Task's way to fetch the tree and to hand the binary on, so that its YAML needs no script.
func cloneCommand() Command {
	return Command{
		Use:     "clone",
		Short:   "Check a revision out into the current folder",
		Hidden:  true,
		Options: &cloneOptions{},
	}
}

type cloneOptions struct {
	checkout tekton.Checkout
	revision string
}

func (o *cloneOptions) AddFlags(set *pflag.FlagSet) {
	set.Var(flags.Text("url", &o.checkout.URL), "git-url", "the repository; without it, nothing is done")
	set.Var(flags.Text("ref", &o.checkout.Revision), "git-revision", "a commit, tag or branch (default: --revision, else HEAD)")
	set.Var(flags.Number(&o.checkout.Depth, 0, "expected a number of commits"), "git-depth", "how many commits to fetch (default: all)")
	set.Var(flags.Parsed("true|false", &o.checkout.Submodules, tekton.ParseSubmodules), "git-submodules",
		"true needs them all, and false none (default: those of the tree)")
	flags.AddRevision(set, &o.revision)
}

func (o *cloneOptions) Run(ctx context.Context, f *factory.Factory, _ []string) (Result, error) {
	if err := tekton.ProvideBinary(f.Env); err != nil {
		return Result{}, FailedError{err}
	}
	if o.checkout.URL == "" {
		return Result{}, nil
	}
	o.checkout.Revision = cmp.Or(strings.TrimSpace(o.checkout.Revision), o.revision, "HEAD")
	o.checkout.Tree = f.Flags.Dir
	if err := tekton.Clone(ctx, o.checkout, f.Env, f.Output.Stderr); err != nil {
		return Result{}, FailedError{err}
	}
	return Result{}, nil
}
