package commands

import (
	"context"
	"fmt"

	"github.com/spf13/pflag"

	"github.com/step-upgrade/step/internal/cli/factory"
	"github.com/step-upgrade/step/internal/cli/flags"
	"github.com/step-upgrade/step/internal/plan"
	"github.com/step-upgrade/step/internal/report"
	"github.com/step-upgrade/step/internal/steps"
	"github.com/step-upgrade/step/internal/version"
)

func verifyCommand() Command {
	return Command{
		Use:         "verify",
		Short:       "Compare the applied release with the cluster, and run its verifications",
		Group:       GroupLook,
		Options:     &verifyOptions{},
		Examples:    []string{"verify", "verify --to v1.1 --wait 5m"},
		SharedFlags: treeAndRecordFlags("wait", "log-format"),
	}
}

type verifyOptions struct{ request plan.VerifyRequest }

func (o *verifyOptions) AddFlags(set *pflag.FlagSet) {
	flags.AddTarget(set, &o.request.To, "refuse unless this is the applied version")
}

// UntrueError is a verification that has findings.
type UntrueError struct{ error }

func (o *verifyOptions) Run(ctx context.Context, f *factory.Factory, _ []string) (r Result, err error) {
	o.request.InFleet = f.InFleet
	r.Instance, err = f.OpenTree(version.Version{})
	if err != nil {
		return r, err
	}
	r.Summary, err = f.Engine(r.Instance).Verify(ctx, o.request)
	if err != nil {
		return r, err
	}
	outcome := r.outcome("%s is as the record says. Ran %s.", r.Record.Applied, report.Count(len(r.Ran), "verification"))
	outcome.Findings = append([]steps.Difference{}, r.Findings...)
	r.View = outcome
	if len(r.Findings) > 0 {
		outcome.Message = ""
		return r, UntrueError{fmt.Errorf("%s is recorded as applied, but the cluster differs from it", r.Record.Applied)}
	}
	return r, nil
}
