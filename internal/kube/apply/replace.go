package apply

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/step-upgrade/step/internal/change"
	"github.com/step-upgrade/step/internal/clock"
	"github.com/step-upgrade/step/internal/kube"
	"github.com/step-upgrade/step/internal/kube/object"
	"github.com/step-upgrade/step/internal/kube/remove"
	"github.com/step-upgrade/step/internal/kube/wait"
)

// This file decides when an object is deleted and created again, and does that.

// Update applies in place, and replaces the object only if it may be and an immutable field changed.
func (p *Pass) Update(ctx context.Context, out *Outcome, want *unstructured.Unstructured) (err error) {
	out.After, err = p.write(ctx, out, want, p.Dry())
	if !p.immutable(ctx, out, err) {
		return withMigration(want, err)
	}
	if why := p.WhyNotReplaced(out, want); why != "" {
		return fmt.Errorf("%w (it is not replaced, as %s)", err, why)
	}
	refusal := err
	if out.Object.Policy.Recreate || p.GoesBack {
		if out.Before, err = p.Get(ctx, out.Key); err != nil {
			return err
		}
	}
	if !p.mayRecreate(out) {
		return fmt.Errorf(`%w (to delete and create it, annotate it with %srecreate: "true")`, refusal, kube.AnnotationPrefix)
	}
	return p.Replace(ctx, out, want, remove.Replaced, metav1.DeletePropagationBackground)
}

// WhyNotReplaced is the reason for which an object in this form would be kept, or empty.
func (p *Pass) WhyNotReplaced(out *Outcome, form *unstructured.Unstructured) string {
	return remove.WhyKeep(remove.Candidate{Live: kube.LiveOf(out.Key.Resource, form), Cause: remove.Replaced}, p.Component).Why
}

// Renew replaces an object for its age, unless applying it in place would have failed.
func (p *Pass) Renew(ctx context.Context, out *Outcome, want *unstructured.Unstructured) error {
	if _, err := p.write(ctx, out, want, true); err != nil && !errors.Is(err, errNotAdopted) && !p.immutable(ctx, out, err) {
		return err
	}
	return p.Replace(ctx, out, want, remove.Replaced, metav1.DeletePropagationBackground)
}

// Replace deletes out.Before and creates want, once the server has shown that it would accept want.
func (p *Pass) Replace(ctx context.Context, out *Outcome, want *unstructured.Unstructured, cause remove.Cause, propagation metav1.DeletionPropagation) error {
	if err := p.tryCreating(ctx, out, want); err != nil {
		return fmt.Errorf("was kept, as the server would refuse its replacement: %w", err)
	}
	out.Verb = change.Replaced
	out.After = want
	if out.Before != nil {
		if err := p.removeOld(ctx, out, cause, propagation); err != nil {
			return err
		}
	}
	if p.Dry() {
		return nil
	}
	return p.createOnceFreed(ctx, out, want)
}

func (p *Pass) tryCreating(ctx context.Context, out *Outcome, want *unstructured.Unstructured) error {
	options := metav1.CreateOptions{DryRun: kube.DryRun(true), FieldManager: p.FieldManager, FieldValidation: metav1.FieldValidationStrict}
	_, err := p.Create(ctx, out.Key.Resource, want, options)
	// Validation and admission come before storage, and quota is the last of them. So both errors mean that the rest has passed.
	if err == nil || apierrors.IsAlreadyExists(err) {
		return nil
	}
	if fitsOnceDeleted(err, out.Before, want) && !p.anyQuotaExceeded(ctx, want.GetNamespace()) {
		return nil
	}
	return err
}

func (p *Pass) removeOld(ctx context.Context, out *Outcome, cause remove.Cause, propagation metav1.DeletionPropagation) error {
	old := remove.Candidate{Live: kube.LiveOf(out.Key.Resource, out.Before), Cause: cause, Propagation: propagation}
	if why := remove.WhyKeep(old, p.Component).Why; why != "" {
		return fmt.Errorf("was kept, as %s", why)
	}
	if p.Dry() {
		return nil
	}
	if out.Object.Kind() == object.StatefulSet {
		old.Propagation = metav1.DeletePropagationOrphan // Its successor takes its pods and claims over.
	}
	if err := remove.One(ctx, p.Session, p.guard.Decide(ctx, old)); err != nil {
		return err
	}
	return wait.Gone(ctx, p.Session, []kube.Live{old.Live})
}

// createOnceFreed waits for a quota, which goes on counting the old object until its controller has seen it go.
func (p *Pass) createOnceFreed(ctx context.Context, out *Outcome, want *unstructured.Unstructured) (err error) {
	var refusal error
	for {
		out.After, err = p.write(ctx, out, want, false)
		switch {
		case err != nil && ctx.Err() != nil:
			return cmp.Or(refusal, err)
		case !apierrors.IsForbidden(err) || !overQuota.MatchString(err.Error()):
			return err
		}
		refusal = err
		kube.SubjectOf(ctx).Retrying(err)
		_ = clock.Sleep(ctx, kube.RetryPause) // The next request fails if ctx has ended.
	}
}
