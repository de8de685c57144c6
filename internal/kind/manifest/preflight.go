package manifest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/version"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/step-upgrade/step/internal/kube"
)

// This file checks a step that has yet to run against the cluster.

// Preflight asks whether a step's kinds are served and may be written. With tryOut, it also dry-runs its objects.
func (a *Applier) Preflight(ctx context.Context, request Request, tryOut bool) (findings []Finding, err error) {
	p, objects, err := a.begin(ctx, request)
	if err != nil {
		return nil, err
	}
	p.mode, p.versions.chosen = checking, a.tried
	unserved, said := map[schema.GroupVersionKind]error{}, map[string]bool{}
	objects = slices.DeleteFunc(objects, func(o *Object) bool {
		if unserved[o.GroupVersionKind()] != nil || !o.NameKnown() {
			return true
		}
		ctx := a.About(ctx, kube.RefOf(o.Unstructured), true)
		r, err := a.Resource(ctx, o.GroupVersionKind())
		if unserved[o.GroupVersionKind()] = err; err == nil {
			missing := p.missingRight(ctx, r, o)
			if missing != "" && !said[missing] {
				said[missing], findings = true, append(findings, wouldFail(o, false, "%s", missing))
			}
			if dropped := p.dropsStoredVersion(ctx, o); dropped != "" {
				findings = append(findings, wouldFail(o, false, "%s", dropped))
				return true
			}
			return missing != ""
		}
		if why := p.neverServed(ctx, o, err); why != "" {
			findings = append(findings, wouldFail(o, true, "%s", why))
		} else if !a.brings(request.Release, o.GroupVersionKind().GroupKind()) {
			findings = append(findings, wouldFail(o, false, "%v, unless an earlier step settles that", err))
		}
		return true
	})
	if !tryOut {
		return findings, context.Cause(ctx)
	}
	for _, o := range p.applyAll(ctx, objects) {
		if o.err != nil && (!p.uncheckable(o) || p.lacksNamespace(o)) {
			findings = append(findings, wouldFail(o.object, strings.Contains(o.err.Error(), "duplicate entries for key"), "%s", a.Mask.Message(o.err.Error())))
		}
	}
	return findings, context.Cause(ctx)
}

// lacksNamespace reports an object whose namespace neither the cluster nor the release has.
func (p *pass) lacksNamespace(out *Outcome) bool {
	status, refused := errors.AsType[*apierrors.StatusError](out.err)
	if !refused || status.ErrStatus.Details == nil || status.ErrStatus.Details.Kind != "namespaces" {
		return false
	}
	for o := range p.objectsOf(p.Release) {
		if kindOf(o.Unstructured) == kindNamespace && o.GetName() == out.Ref.Namespace {
			return false
		}
	}
	return true
}

// neverServed explains a built-in kind that no step can bring. One that is too new for the cluster may come with an upgrade of that.
func (p *pass) neverServed(ctx context.Context, o *Object, err error) string {
	kind := o.GroupVersionKind()
	if !errors.Is(err, kube.ErrNotServed) || !kube.BuiltInGroup(kind.Group) || p.brings(p.Release, kind.GroupKind()) {
		return ""
	}
	if why := misspelt(kind); why != "" {
		return why
	}
	successors := []schema.GroupVersionKind{kind.GroupKind().WithVersion("v1")}
	for known := range scheme.Scheme.AllKnownTypes() {
		if known.Kind == kind.Kind && (known.Group == kind.Group || kind.Group == "extensions") {
			successors = append(successors, known)
		}
	}
	slices.SortFunc(successors, func(a, b schema.GroupVersionKind) int {
		return version.CompareKubeAwareVersionStrings(b.Version, a.Version)
	})
	for _, next := range successors {
		if version.CompareKubeAwareVersionStrings(next.Version, kind.Version) <= 0 {
			break
		}
		if _, err := p.Resource(ctx, next); err == nil {
			return fmt.Sprintf("this cluster no longer serves it in %s; use %s", kind.GroupVersion(), next.GroupVersion())
		}
	}
	if kind.Kind == "PodSecurityPolicy" {
		return "Kubernetes has removed this kind"
	}
	return ""
}

// missingRight says what the runner may not do that applying an object takes, or is empty.
func (p *pass) missingRight(ctx context.Context, r kube.Resource, o *Object) string {
	verbs := []string{"patch", "create"}
	if isJob := kindOf(o.Unstructured) == kindJob; isJob || o.policy.maxAge > 0 || p.Adopt || p.Chart != nil {
		verbs = append(verbs, "get")
	}
	if o.policy.versioned {
		verbs = append(verbs, "list")
	}
	return p.MissingRights(ctx, r, o.GetNamespace(), o.GetName(), verbs...)
}
