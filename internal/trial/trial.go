// Package trial is "step test". It kills each step of an upgrade at many points, and checks that a resume ends where a clean run does.
package trial

import (
	"context"
	"errors"
	"slices"

	"k8s.io/client-go/rest"

	"github.com/step-upgrade/step/internal/image"
	"github.com/step-upgrade/step/internal/mask"
	"github.com/step-upgrade/step/internal/plan"
	"github.com/step-upgrade/step/internal/progress"
	"github.com/step-upgrade/step/internal/steps"
	"github.com/step-upgrade/step/internal/version"
)

// Options are what is tested, and how.
type Options struct {
	Settings *steps.Settings
	// Registry is the flag of that name. A test asks no registry.
	Registry image.Registry
	Tree     *steps.Tree
	Release  *steps.Release
	// Namespace is the record's, ClusterName the flag of that name, and Context the name for the test's own context.
	Namespace, ClusterName, Context string

	To version.Target
	// From are the versions to upgrade from. The zero version stands for an installation.
	From []version.Version
	// Only and Trial, unless they are zero, choose one step, and one of its trials.
	Only  steps.ID
	Trial int
	Keep  bool
	// Thorough has a built-in step killed after each of its writes, as a script is.
	Thorough bool
	// NoClusterValues leaves out the files of values that a cluster's name would choose.
	NoClusterValues bool
	// Rollback has the way back tested, in place of the upgrade.
	Rollback bool
	// Real is a cluster to use in place of a disposable one, or nil.
	Real *rest.Config
	// Index lists the archives from which the servers may be fetched.
	Index string

	Env      steps.Lookup // the caller's
	Progress progress.Sink
}

type tester struct {
	*sandbox
	result *Result
	empty  savepoint // before any installation
}

// Run makes the test. It leaves no process behind, and no folder but that of Keep.
func Run(ctx context.Context, o Options) (*Result, error) {
	t := &tester{
		sandbox: &sandbox{Options: o, mask: mask.New()},
		result:  &Result{To: o.To.Version, Real: o.Real != nil, Partial: o.Only != "", Rollback: o.Rollback, Steps: []StepResult{}},
	}
	defer t.close()
	err := t.test(ctx)
	t.result.Kept = t.kept
	switch {
	case ctx.Err() != nil:
		return t.result, context.Cause(ctx)
	case errors.As(err, new(*RunError)), errors.As(err, new(*plan.Refusal)),
		errors.As(err, new(*plan.UsageError)), errors.As(err, new(*steps.Problem)):
		return t.result, err
	case err != nil:
		return t.result, &RigError{err}
	}
	if unsafe := slices.DeleteFunc(slices.Clone(t.result.Steps), func(s StepResult) bool { return s.Fault == nil }); len(unsafe) > 0 {
		return t.result, &UnsafeError{unsafe}
	}
	return t.result, nil
}

func (t *tester) test(ctx context.Context) (err error) {
	if err := t.learnGivenValues(); err != nil {
		return err
	}
	if err := t.start(ctx); err != nil {
		return err
	}
	if err := t.provide(ctx, "test.before", t.Settings.Test.Before, version.Version{}); err != nil {
		return err
	}
	if t.Real != nil {
		return t.onePass(ctx, t.From[0])
	}
	t.empty, err = t.now(ctx, nil)
	if err != nil {
		return err
	}
	test := t.testFrom
	if t.Rollback {
		test = t.testRollback
	}
	for _, from := range t.From {
		if err := test(ctx, from); err != nil {
			return err
		}
	}
	return nil
}
