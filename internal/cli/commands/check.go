package commands

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/pflag"

	"github.com/step-upgrade/step/internal/cli/factory"
	"github.com/step-upgrade/step/internal/cli/flags"
	"github.com/step-upgrade/step/internal/plan"
	"github.com/step-upgrade/step/internal/report"
	"github.com/step-upgrade/step/internal/steps"
	"github.com/step-upgrade/step/internal/upgrade"
)

func checkCommand() Command {
	return Command{
		Use:         "check",
		Short:       "Guard an ordinary deploy: exit 0 only if the version is applied and no upgrade is open",
		Group:       GroupLook,
		Options:     &checkOptions{},
		Examples:    []string{"check --to v1.1", "check --all --all-contexts --stuck-for 1h"},
		SharedFlags: lookingFlags("cluster-name"),
	}
}

type checkOptions struct {
	request plan.CheckRequest
	scope   scope
}

func (o *checkOptions) AddFlags(set *pflag.FlagSet) {
	flags.AddTarget(set, &o.request.To, "the version that has to be applied (default: configVersion, else any)")
	o.scope.addFlags(set, "check")
	stuckFor := flags.Parsed("duration", &o.request.StuckFor, func(text string) (*time.Duration, error) {
		d, err := steps.ParseDuration(text)
		return &d, err
	})
	set.Var(stuckFor, "stuck-for", "let an open upgrade pass until it has been stopped for this long")
}

func (o *checkOptions) Run(ctx context.Context, f *factory.Factory, _ []string) (Result, error) {
	if o.scope.many() {
		return o.checkMany(ctx, f)
	}
	return o.checkOne(ctx, f)
}

func (o *checkOptions) checkOne(ctx context.Context, f *factory.Factory) (r Result, err error) {
	r.Instance, err = f.OpenRecord(steps.NeedConfig)
	if err != nil {
		return r, err
	}
	request, err := o.withConfigVersion(f, r.Instance)
	if err != nil {
		return r, err
	}
	r.Summary, err = f.Engine(r.Instance).Check(ctx, request)
	switch {
	case err != nil:
		return r, err
	case r.Record.Upgrade != nil:
		return r.saying("%s is open, and has not been stopped for %s.", r.Record.Upgrade.Title(), request.StuckFor), nil
	}
	return r.saying("%s is applied, and no upgrade is open.", r.Record.Applied), nil
}

// withConfigVersion is the request, with the configuration's version if it has none of its own.
func (o *checkOptions) withConfigVersion(f *factory.Factory, instance *factory.Instance) (plan.CheckRequest, error) {
	request := o.request
	if !request.To.Version.IsZero() {
		return request, nil
	}
	workspace, err := instance.Settings.ReadWorkspace()
	if err != nil {
		return request, err
	}
	request.To = workspace.Target.AtRevision(request.To.Revision)
	if workspace.VersionFile != "" && request.To.Version.IsZero() {
		f.Output.Warnf("%s has %.60q, which is no version, so any applied version passes", workspace.VersionFile, workspace.VersionText)
	}
	return request, nil
}

func (o *checkOptions) checkMany(ctx context.Context, f *factory.Factory) (Result, error) {
	judge := func(instance *factory.Instance, row *report.Row) {
		err := o.judge(f, instance, row)
		if refusal, ok := errors.AsType[*plan.Refusal](err); ok {
			row.Problem = refusal.Headline
		} else if err != nil {
			row.Problem = err.Error()
		}
	}
	instance, rows, err := overview{scope: o.scope, need: steps.NeedConfig, judge: judge}.read(ctx, f)
	r := Result{Instance: instance}
	if err != nil {
		return r, err
	}
	if len(rows) == 0 {
		return r, &plan.Refusal{Cause: plan.NoRecord, Headline: "there is no record in " + instance.Looked}
	}
	r.View = &report.FleetCheck{Records: rows}
	wrong := rows.Names(func(row report.Row) bool { return row.Problem != "" })
	unread := rows.Names(func(row report.Row) bool { return row.Error != "" })
	switch {
	case wrong != "" && unread != "":
		return r, &plan.Refusal{Cause: plan.NotRight, Headline: fmt.Sprintf("the check failed for %s, and %s could not be read", wrong, unread)}
	case wrong != "":
		return r, &plan.Refusal{Cause: plan.NotRight, Headline: "the check failed for " + wrong}
	case unread != "":
		return r, UnreadError{errors.New(unread + " could not be read")}
	}
	return r, nil
}

// judge checks one of many records. The configuration and the cluster's name need not be those of other components.
func (o *checkOptions) judge(f *factory.Factory, instance *factory.Instance, row *report.Row) (err error) {
	request := o.request
	config := f.EngineConfig(instance)
	if row.Name == instance.Settings.Name && !row.Foreign {
		request, err = o.withConfigVersion(f, instance)
		if err != nil {
			return err
		}
	} else if row.ClusterName == "" {
		config.ClusterName = ""
	}
	engine := upgrade.New(config)
	defer engine.Close()
	return engine.Judge(row.Situation(), request)
}
