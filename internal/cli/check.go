package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/step-upgrade/step/internal/plan"
	"github.com/step-upgrade/step/internal/report"
	"github.com/step-upgrade/step/internal/steps"
	"github.com/step-upgrade/step/internal/upgrade"
)

func (a *app) checkCommand() *cobra.Command {
	var request plan.CheckRequest
	var where scope
	cmd := &cobra.Command{Use: "check", Short: "Guard an ordinary deploy: exit 0 only if the version is applied and no upgrade is open", Args: noArguments}
	addTarget(cmd.Flags(), &request.To, "the version that has to be applied (default: configVersion, else any)")
	where.add(cmd.Flags(), "check")
	cmd.Flags().Var(&value{kind: "duration", accept: func(text string) (err error) {
		request.StuckFor = new(time.Duration)
		*request.StuckFor, err = steps.ParseDuration(text)
		return err
	}}, "stuck-for", "let an open upgrade pass until it has been stopped for this long")
	return a.runs(cmd, func(ctx context.Context, _ []string) (result, error) {
		if where.all || where.allContexts {
			return a.checkMany(ctx, where, request)
		}
		return a.check(ctx, request)
	})
}

// withConfigVersion gives a request without a version that of the configuration.
func (a *app) withConfigVersion(s *site, request plan.CheckRequest) (plan.CheckRequest, error) {
	if !request.To.Version.IsZero() {
		return request, nil
	}
	workspace, err := s.settings.ReadWorkspace()
	if request.To = workspace.Target.AtRevision(request.To.Revision); err == nil && workspace.VersionFile != "" && request.To.Version.IsZero() {
		a.warnf("%s has %.60q, which is no version, so any applied version passes", workspace.VersionFile, workspace.VersionText)
	}
	return request, err
}

func (a *app) check(ctx context.Context, request plan.CheckRequest) (r result, err error) {
	if r.site, err = a.openRecord(steps.NeedConfig); err != nil {
		return r, err
	}
	if request, err = a.withConfigVersion(r.site, request); err != nil {
		return r, err
	}
	if r.Summary, err = a.engine(r.site).Check(ctx, request); err != nil {
		return r, err
	} else if r.Record.Upgrade != nil {
		return r.saying("the upgrade to %s is open, and has not been stopped for %s.", r.Record.Upgrade.To, request.StuckFor), nil
	}
	return r.saying("%s is applied, and no upgrade is open.", r.Record.Applied), nil
}

// unreadError is a check of many records, some of which could not be read.
type unreadError struct{ error }

func (a *app) checkMany(ctx context.Context, where scope, request plan.CheckRequest) (r result, err error) {
	where.need = steps.NeedConfig
	where.judge = func(s *site, row *report.Row) {
		own, err := request, error(nil)
		if row.Name == s.settings.Name { // The configuration is no other component's.
			own, err = a.withConfigVersion(s, request)
		}
		if err == nil {
			engine := upgrade.New(a.engineConfig(s))
			defer engine.Close()
			if row.Name != s.settings.Name && row.ClusterName == "" {
				engine.ClusterName = ""
			}
			err = engine.Judge(row.Situation(), own)
		}
		if refusal, refused := errors.AsType[*plan.Refusal](err); refused {
			row.Problem = refusal.Headline
		} else if err != nil {
			row.Problem = err.Error()
		}
	}
	var rows report.Overview
	if r.site, rows, err = a.survey(ctx, where); err != nil {
		return r, err
	}
	if len(rows) == 0 {
		return r, &plan.Refusal{Cause: plan.NoRecord, Headline: "there is no record in " + a.place(r.site)}
	}
	r.view = &report.FleetCheck{Records: rows}
	wrong, unread := rows.Names(func(row report.Row) bool { return row.Problem != "" }), rows.Names(func(row report.Row) bool { return row.Error != "" })
	switch {
	case wrong != "" && unread != "":
		return r, &plan.Refusal{Cause: plan.NotRight, Headline: fmt.Sprintf("the check failed for %s, and %s could not be read", wrong, unread)}
	case wrong != "":
		return r, &plan.Refusal{Cause: plan.NotRight, Headline: "the check failed for " + wrong}
	case unread != "":
		return r, unreadError{errors.New(unread + " could not be read")}
	}
	return r, nil
}
