package action

import (
	"context"
	"errors"
	"fmt"

	"github.com/step-upgrade/step/internal/kind/driver"
	"github.com/step-upgrade/step/internal/kube"
	"github.com/step-upgrade/step/internal/kube/scale"
	"github.com/step-upgrade/step/internal/steps"
)

// Preflight asks whether the actions' kinds are served, or brought by the release, and whether the runner has the rights.
func (d *Driver) Preflight(ctx context.Context, list []driver.Attempt) ([]steps.Finding, error) {
	if d.Session == nil || list[0].Upgrade == nil {
		return nil, nil
	}
	ctx, cancel := list[0].LimitForecast(d.About(ctx, subject(list[0]), true))
	defer cancel()
	kinds, err := d.Session.Kinds(ctx)
	if err != nil {
		return nil, err
	}
	var findings []steps.Finding
	for _, a := range list {
		parts, _ := d.Parts(a) // It has been checked.
		for _, part := range parts[countDone(a, parts):] {
			if part.Unknown == nil {
				findings = append(findings, d.checkPart(ctx, kinds, a, part)...)
			}
		}
	}
	return findings, context.Cause(ctx)
}

func (d *Driver) checkPart(ctx context.Context, kinds *kube.Kinds, a driver.Attempt, part steps.Part) []steps.Finding {
	var findings []steps.Finding
	add := func(fatal bool, why string) {
		problem := &steps.Problem{Path: a.Step.Path, Line: part.Line, Text: "would fail: " + why}
		findings = append(findings, steps.Finding{Problem: problem, Fatal: fatal})
	}
	act := d.action(a, part)
	if migration, migrates := act.(migrator); migrates {
		if missing := migration.missingRights(ctx, kinds); missing != "" {
			add(false, missing)
		}
	}
	_, deletes := act.(deleter)
	_, scales := act.(scaler)
	_, restarts := act.(restarter)
	release := d.Objects.Of(a.Release.Steps)
	for _, c := range part.Action.Choices() {
		resource, err := kinds.Named(c.Kind)
		switch {
		case err != nil && (release.BringsNamed(c.Kind) || (deletes && errors.Is(err, kube.ErrNotServed))):
		case err != nil:
			// A CRD that an earlier script brings may have a name much like that of another kind.
			add(deletes && errors.As(err, new(*kube.MisnamedError)), fmt.Sprintf("%s: %v", c, err))
		case c.NamespaceSelector != "" && !resource.Namespaced:
			add(true, fmt.Sprintf("%s: %v", c, errUnscoped))
		case restarts && !restartable(resource):
			add(true, fmt.Sprintf("%s: %v", c, errNotRestartable))
		case scales && !resource.HasScale && !release.BringsNamed(c.Kind):
			add(kube.BuiltInGroup(resource.Group), fmt.Sprintf("%s: %v", c, scale.ErrNotScalable))
		default:
			if missing := d.missingRights(ctx, act, resource, c); missing != "" {
				add(false, fmt.Sprintf("%s: %s", c, missing))
			}
		}
	}
	return findings
}

// missingRights is content, for a namespaceSelector, with rights in the namespaces that it selects now.
func (d *Driver) missingRights(ctx context.Context, act action, resource kube.Resource, c steps.Choice) string {
	missing := d.missingRightsIn(ctx, act, resource, c)
	if c.NamespaceSelector == "" {
		return missing
	}
	if toList := d.Session.MissingRights(ctx, kube.Namespaces(), "", "", "list"); toList != "" || missing == "" {
		return toList
	}
	namespaces, err := d.Session.ListMetadata(ctx, kube.Namespaces(), "", c.NamespaceSelector)
	if err != nil {
		return missing
	}
	for _, namespace := range namespaces {
		if missing := d.missingRightsIn(ctx, act, resource, c.In(namespace.Name)); missing != "" {
			return missing
		}
	}
	return ""
}

func (d *Driver) missingRightsIn(ctx context.Context, act action, resource kube.Resource, c steps.Choice) string {
	verbs := append([]string{"get"}, act.verbs()...)
	if c.Name == "" {
		verbs = append(verbs, "list")
	}
	missing := d.Session.MissingRights(ctx, resource, listedIn(c), c.Name, verbs...)
	if s, scales := act.(scaler); scales && missing == "" && !s.noWait {
		return d.Session.MissingRights(ctx, kube.Pods(), listedIn(c), "", "list")
	}
	return missing
}
