package helm

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	status "helm.sh/helm/v4/pkg/release/common"
	release "helm.sh/helm/v4/pkg/release/v1"
	"k8s.io/client-go/rest"

	"github.com/step-upgrade/step/internal/kind/helm/renderer"
	"github.com/step-upgrade/step/internal/kube/object"
)

// This file has Helm's library make the next revision, without storing it.

// revision is a rendered one, with its objects.
type revision struct {
	*release.Release
	objects []*object.Object
	// pre and post are the events of its hooks.
	pre, post release.HookEvent
	// pending is its status while it is rolled out. underway and complete describe it then and afterwards, in Helm's words.
	pending            status.Status
	underway, complete string
}

// newRevision takes either of the events of its hooks.
func newRevision(r *release.Release, event release.HookEvent) *revision {
	next := &revision{Release: r}
	switch event {
	case release.HookPreInstall, release.HookPostInstall:
		next.pre, next.post = release.HookPreInstall, release.HookPostInstall
		next.pending = status.StatusPendingInstall
		next.underway, next.complete = "Initial install underway", "Install complete"
	case release.HookPreRollback, release.HookPostRollback:
		next.pre, next.post = release.HookPreRollback, release.HookPostRollback
		next.pending = status.StatusPendingRollback
		next.underway = "Rollback to " + cmp.Or(label(r, backToLabel), "the earlier chart and values")
		next.complete = next.underway
	default:
		next.pre, next.post = release.HookPreUpgrade, release.HookPostUpgrade
		next.pending = status.StatusPendingUpgrade
		next.underway, next.complete = "Preparing upgrade", "Upgrade complete"
	}
	return next
}

// nextRevision makes the revision that follows the history. For the same work it takes over the last one's manifest and hooks:
// a second rendering would have other passwords and certificates, and its lookups would see a cluster that is half upgraded.
func (a *attempt) nextRevision(ctx context.Context, c *content) (*revision, error) {
	earlier := a.attemptAt(a.work(c.digest))
	if back := a.earlierRevision(); earlier == nil && back != nil {
		return a.backTo(back)
	} else if earlier == nil {
		return a.render(ctx, c)
	}
	next := newRevision(successorOf(earlier, earlier.Version+1), stageOf(earlier))
	var err error
	next.objects, err = a.objectsOf(next.Release)
	return next, err
}

// successorOf is a copy of a revision, under a later number.
func successorOf(r *release.Release, version int) *release.Release {
	next := renderer.Copy(r)
	next.Version = version
	next.Info.LastDeployed = time.Now()
	next.Labels[revisionLabel] = strconv.Itoa(next.Version)
	return next
}

func (a *attempt) render(ctx context.Context, c *content) (*revision, error) {
	installs, err := a.installs(ctx)
	if err != nil {
		return nil, err
	}
	var follows *renderer.Previous
	if !installs {
		last := a.last()
		follows = &renderer.Previous{Version: last.Version, ApplyMethod: last.ApplyMethod, FirstDeployed: last.Info.FirstDeployed}
	}
	made, err := a.renderAfter(ctx, c, follows)
	if err != nil {
		return nil, err
	}
	event := release.HookPreUpgrade
	switch {
	case installs:
		event = release.HookPreInstall
	case a.rollsBack():
		event = release.HookPreRollback
	default:
		a.addOwedHooks(made)
	}
	next := newRevision(made, event)
	if last := a.last(); last != nil {
		next.Version = last.Version + 1
	}
	if next.objects, err = a.objectsOf(next.Release); err != nil {
		return nil, renderError{err}
	}
	for _, event := range []release.HookEvent{next.pre, next.post} {
		if _, err := a.hooksOf(next.Release, event); err != nil {
			return nil, renderError{err}
		}
	}
	return next, nil
}

// renderAfter renders an upgrade of a revision, or an installation if that is nil.
func (a *attempt) renderAfter(ctx context.Context, c *content, follows *renderer.Previous) (*release.Release, error) {
	capabilities, err := a.capabilities(ctx, c)
	if err != nil {
		return nil, err
	}
	values, err := json.Marshal(c.merged)
	if err != nil {
		return nil, err
	}
	var lookups *rest.Config
	if a.cluster != nil {
		lookups = a.cluster.Config
	}
	made, err := a.renderer.Render(ctx, renderer.Request{
		Name:        a.spec.Release,
		Namespace:   a.spec.Namespace,
		Files:       c.chart.Raw,
		Values:      values,
		KubeVersion: capabilities.KubeVersion,
		APIVersions: capabilities.APIVersions,
		Follows:     follows,
		ClientSide:  a.spec.ClientSide,
		SkipSchemas: c.schemasChecked,
		Limits:      renderer.DefaultLimits(a.spec.LimitFactor),
	}, lookups)
	if errors.As(err, new(*renderer.ChartError)) {
		return nil, renderError{err}
	}
	if exceeded, ok := errors.AsType[*renderer.LimitError](err); ok && !exceeded.Fixed {
		return nil, fmt.Errorf("%w; if the chart really needs more, give the step a renderLimitFactor above %d", err, a.spec.LimitFactor)
	}
	if err == nil {
		a.relocateRevision(made)
	}
	return made, err
}

// renderError has Helm's own words.
type renderError struct{ cause error }

func (e renderError) Error() string {
	return "the chart cannot be rendered: " + strings.TrimSpace(e.cause.Error())
}
func (e renderError) Unwrap() error { return e.cause }
