package manifest

import (
	"context"
	"errors"
	"regexp"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/step-upgrade/step/internal/clock"
	"github.com/step-upgrade/step/internal/kube"
)

// This file tells an error that will last from one that only means that something is not there yet.

var (
	// lagging is what admission says of something that was made a moment ago, or that a controller is about to make.
	lagging     = regexp.MustCompile(`error looking up service account|no PriorityClass with name|RuntimeClass "[^"]*" not found|status unknown for quota`)
	notInSchema = regexp.MustCompile(`field not declared in schema|failed to create typed patch object|unknown field`)
)

// applyWhenSettled applies an object, and gives the API server's caches a moment to catch up with what came before it.
func (p *pass) applyWhenSettled(ctx context.Context, out *Outcome) error {
	for fresh := *out; ; *out = fresh {
		err := p.applyOne(ctx, out)
		if err == nil || p.dry() || time.Since(p.start) > cacheLag || !p.mayLag(out.object, err) || clock.Sleep(ctx, kube.RetryPause/2) != nil {
			return err
		}
	}
}

// lacksGroundwork reports an error that may only mean that something which the object needs is not there yet.
func (p *pass) lacksGroundwork(o *Object, err error) bool {
	return errors.Is(err, kube.ErrNotServed) || lagging.MatchString(err.Error()) ||
		(isCustom(o.Unstructured) && (apierrors.IsInvalid(err) || notInSchema.MatchString(err.Error())) && p.brings(p.Release, o.GroupVersionKind().GroupKind()))
}

// mayLag adds a field that something other than the release has just given to a CRD.
func (p *pass) mayLag(o *Object, err error) bool {
	return p.lacksGroundwork(o, err) || (isCustom(o.Unstructured) && notInSchema.MatchString(err.Error()))
}

// uncheckable reports a dry run that failed only because what the object needs is not there yet.
func (p *pass) uncheckable(o *Outcome) bool {
	return o.err != nil && (errors.Is(o.err, errNoVersion) || errors.Is(o.err, errUnknown) || p.leftToAction(o) || errors.Is(o.err, errNotAdopted) || errors.Is(o.err, errRetiredManagers) || apierrors.IsNotFound(o.err) ||
		p.lacksGroundwork(o.object, o.err) || p.changesRulesFor(o))
}

// changesRulesFor reports a refusal by a namespace's quota, limits or Pod Security level, where the release itself sets those.
func (p *pass) changesRulesFor(out *Outcome) bool {
	if !apierrors.IsForbidden(out.err) {
		return false
	}
	words := map[groupKind]string{kindQuota: "quota", "LimitRange": " per ", kindNamespace: "PodSecurity"}
	for o := range p.objectsOf(p.Release) {
		kind, namespace := kindOf(o.Unstructured), o.GetNamespace()
		if kind == kindNamespace {
			namespace = o.GetName()
		}
		if words[kind] != "" && namespace == out.Ref.Namespace && strings.Contains(out.err.Error(), words[kind]) {
			return true
		}
	}
	return false
}
