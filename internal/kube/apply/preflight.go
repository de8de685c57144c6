package apply

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/version"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/step-upgrade/step/internal/kube"
	"github.com/step-upgrade/step/internal/kube/object"
	"github.com/step-upgrade/step/internal/steps"
)

// This file checks a step that has yet to run against the cluster.

// Preflight asks whether the objects' kinds are served and may be written. With tryOut, it also dry-runs them. The pass has to be [Checking].
func (p *Pass) Preflight(ctx context.Context, objects []*object.Object, tryOut bool) []steps.Finding {
	check := &preflight{Pass: p, unserved: map[schema.GroupVersionKind]bool{}, missingRights: map[string]bool{}}
	var sound []*object.Object
	for _, o := range objects {
		if o.NameKnown() && check.mayBeWritten(p.About(ctx, o.Ref(), true), o) {
			sound = append(sound, o)
		}
	}
	sound = check.withoutUnfitCRDs(ctx, sound)
	if !tryOut {
		return check.findings
	}
	for _, out := range p.Apply(ctx, sound) {
		if out.failed() && (!p.uncheckable(out) || p.lacksNamespace(out)) {
			check.add(out.Object, p.mustFail(out), out.Err.Error())
		}
	}
	return check.findings
}

// preflight reports each kind that is not served, and each missing right, for only the first object that it concerns.
type preflight struct {
	*Pass
	unserved      map[schema.GroupVersionKind]bool
	missingRights map[string]bool
	findings      []steps.Finding
}

func (c *preflight) add(o *object.Object, fatal bool, why string) {
	c.findings = append(c.findings, o.WouldFail(fatal, why))
}

func (c *preflight) mayBeWritten(ctx context.Context, o *object.Object) bool {
	if c.unserved[o.GroupVersionKind()] {
		return false
	}
	r, err := c.Resource(ctx, o.GroupVersionKind())
	if err != nil {
		c.unserved[o.GroupVersionKind()] = true
		if why := c.neverServed(ctx, o, err); why != "" {
			c.add(o, true, why)
		} else if why := c.notServedForward(ctx, o); why != "" {
			c.add(o, !c.FollowsDowns, why)
		} else if !c.Release.Brings(o.ID().Kind) {
			c.add(o, false, err.Error()+", unless an earlier step fixes that")
		}
		return false
	}
	missing := c.missingRight(ctx, r, o)
	if missing != "" && !c.missingRights[missing] {
		c.missingRights[missing] = true
		c.add(o, false, missing)
	}
	return missing == ""
}

// withoutUnfitCRDs reports the CRDs that do not fit what is stored, and leaves them out. Each may be large, so they are read in parallel.
func (c *preflight) withoutUnfitCRDs(ctx context.Context, objects []*object.Object) (fit []*object.Object) {
	faults := make([]error, len(objects))
	kube.Parallel(len(objects), func(i int) {
		if o := objects[i]; o.Kind() == object.Definition && !c.isForward(o) {
			faults[i] = c.checkCRD(c.About(ctx, o.Ref(), true), o)
		}
	})
	for i, o := range objects {
		if faults[i] == nil {
			fit = append(fit, o)
		} else {
			c.add(o, errors.As(faults[i], new(*harmError)), faults[i].Error())
		}
	}
	return fit
}

func (p *Pass) checkCRD(ctx context.Context, o *object.Object) error {
	live, err := p.Get(ctx, kube.Definitions().Key("", o.GetName()))
	switch {
	case err != nil && p.First && !slices.Contains(p.DropsFields, o.GetName()):
		return err
	case live == nil: // If it cannot be read, the dry run or the step will tell.
		return nil
	}
	if dropped := p.dropsStoredVersion(o, live); dropped != "" {
		return errors.New(dropped)
	}
	if !p.First {
		return nil
	}
	return p.checkStoredUnder(ctx, o, live)
}

// mustFail reports a dry run whose fault lies in the object itself, so that no earlier step can fix it.
// A field of a built-in kind that this server lacks may come with an upgrade of the cluster, but not one that the newest Kubernetes lacks too.
func (p *Pass) mustFail(out *Outcome) bool {
	text := out.Err.Error()
	if strings.Contains(text, "duplicate entries for key") {
		return true
	}
	typed, err := scheme.Scheme.New(out.Object.GroupVersionKind())
	if err != nil || !strings.Contains(text, "failed to create typed patch object") {
		return false
	}
	return runtime.DefaultUnstructuredConverter.FromUnstructuredWithValidation(out.Object.Object, typed, true) != nil
}

// lacksNamespace reports an object whose namespace neither the cluster nor the release has.
func (p *Pass) lacksNamespace(out *Outcome) bool {
	status, refused := errors.AsType[*apierrors.StatusError](out.Err)
	if !refused || status.ErrStatus.Details == nil || status.ErrStatus.Details.Kind != "namespaces" {
		return false
	}
	return !p.Release.Has(func(o *object.Object) bool { return o.Kind() == object.Namespace && o.GetName() == out.Ref.Namespace })
}

// neverServed explains a built-in kind that no step can bring. One that is too new for the cluster may come with an upgrade of that.
func (p *Pass) neverServed(ctx context.Context, o *object.Object, err error) string {
	kind := o.GroupVersionKind()
	if !errors.Is(err, kube.ErrNotServed) || !kube.BuiltInGroup(kind.Group) || p.Release.Brings(kind.GroupKind()) {
		return ""
	}
	if why := object.Misspelt(kind); why != "" {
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
func (p *Pass) missingRight(ctx context.Context, r kube.Resource, o *object.Object) string {
	verbs := append([]string{"patch", "create"}, p.Strategy.Verbs(o)...)
	if p.Adopt && !slices.Contains(verbs, "get") {
		verbs = append(verbs, "get")
	}
	return p.MissingRights(ctx, r, o.GetNamespace(), o.GetName(), verbs...)
}
