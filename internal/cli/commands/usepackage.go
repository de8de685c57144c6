package commands

import (
	"cmp"
	"context"
	"slices"

	"github.com/spf13/pflag"

	"github.com/step-upgrade/step/internal/cli/factory"
	"github.com/step-upgrade/step/internal/cli/flags"
	"github.com/step-upgrade/step/internal/plan"
	"github.com/step-upgrade/step/internal/version"
)

// This file makes a package the tree of a command.

// UsePackage opens that of --package, if the command reads a tree or its settings, and makes its version the default target.
func (c Command) UsePackage(ctx context.Context, f *factory.Factory, set *pflag.FlagSet) error {
	if c.MakesTree && f.Flags.Package != "" {
		return plan.Usagef("%s works on the tree of --dir, and takes no --package", c.Name())
	}
	if c.MakesTree || !slices.Contains(c.SharedFlags, "dir") {
		return nil
	}
	back, mayGoBack := c.Options.(interface{ goesBack() bool })
	goesBack := mayGoBack && back.goesBack()
	// Else a tree that nothing has checked would run in place of a package whose name was left empty. A rollback's key may be for --previous.
	if f.Flags.Package == "" && (f.Flags.Digest != "" || (f.Flags.Key != "" && !goesBack)) && slices.Contains(c.SharedFlags, "package") {
		return plan.Usagef("--key and --digest check a package, and --package names none")
	}
	err := f.OpenPackage(ctx)
	if _, isStatus := c.Options.(*statusOptions); err != nil && isStatus && f.CI.IsLast() {
		f.Output.Warnf("going on without the package: %v", err)
		return nil
	}
	if err != nil || f.Packed == nil {
		return err
	}
	if goesBack || set.Lookup("to") == nil {
		return nil
	}
	return aimAtPackage(set, f.Packed.Version)
}

// aimAtPackage refuses a target that would put another version on record than the package has.
func aimAtPackage(set *pflag.FlagSet, has version.Target) error {
	if err := flags.Default(set, "to", has.Name()); err != nil {
		return err
	}
	to, err := version.ParseTarget(set.Lookup("to").Value.String())
	switch order := to.Version.Release().Compare(has.Version.Release()); {
	case err != nil || order < 0:
		return err
	case to.Version != has.Version || (to.Build != has.Build && to.Build != ""):
		return plan.Usagef("the package has %s, and not %s; leave --to out, or give another package", has.Name(), to.Name())
	}
	return cmp.Or(set.Lookup("to").Value.Set(has.Name()), flags.Default(set, "revision", has.Revision))
}
