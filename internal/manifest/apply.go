package manifest

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/util/csaupgrade"

	"github.com/step-upgrade/step/internal/progress"
)

// applyOne brings one object to what its manifest asks, and fills in its outcome.
func (p *pass) applyOne(ctx context.Context, out *Outcome) (err error) {
	o := out.object
	if out.resource, err = p.locate(ctx, o); err != nil {
		return err
	}
	out.api = p.client.objects(out.resource, o.GetNamespace())
	want := o.DeepCopy()
	if err := p.resolveVersions(ctx, out, want); err != nil {
		return err
	}
	want.SetNamespace(out.resource.scope(o.GetNamespace()))
	out.Ref = refOf(want)

	isJob := kindOf(want) == kindJob
	if (p.Compare || isJob || o.policy.maxAge > 0) && out.before == nil {
		if out.before, err = get(ctx, out.api, want.GetName()); err != nil {
			return err
		}
	}
	switch {
	case isJob:
		err = p.applyJob(ctx, out, want)
	case !o.policy.versioned && out.before != nil && !protected(want) && p.aged(o, out.before):
		err = p.renew(ctx, out, want)
	default:
		err = p.update(ctx, out, want)
	}
	if err != nil {
		return err
	}
	if o.policy.maxAge > 0 && !isJob && (o.policy.versioned || !protected(want)) {
		out.Due = out.after.GetCreationTimestamp().Add(o.policy.maxAge).UTC()
	}
	switch {
	case out.Change != "":
		if !p.dry {
			p.progress.Emit(progress.ObjectChanged{Object: out.Ref, Change: string(out.Change)})
		}
	case !p.Compare:
		out.Change = Applied
	case out.before == nil:
		out.Change = Created
	case reflect.DeepEqual(withoutServerFields(out.before), withoutServerFields(out.after)):
		out.Change = Unchanged
	default:
		out.Change = Configured
	}
	return nil
}

// withoutServerFields is a copy of an object without what the server keeps about it.
func withoutServerFields(u *unstructured.Unstructured) fields {
	u = u.DeepCopy()
	stripServerFields(u)
	return u.Object
}

func (p *pass) aged(o *Object, live metav1.Object) bool {
	return o.policy.maxAge > 0 && p.now().Sub(live.GetCreationTimestamp().Time) >= o.policy.maxAge
}

// update applies in place, and replaces the object only if it may be and an immutable field changed.
func (p *pass) update(ctx context.Context, out *Outcome, want *unstructured.Unstructured) (err error) {
	out.after, err = p.serverSideApply(ctx, out, want, p.dry)
	switch {
	case !immutable(err):
		return err
	case protected(want):
		return fmt.Errorf("%w (a %s is never deleted)", err, want.GetKind())
	case !out.object.policy.recreate:
		return fmt.Errorf(`%w (to delete and create it, annotate it with %srecreate: "true")`, err, annotationPrefix)
	}
	if out.before, err = get(ctx, out.api, want.GetName()); err != nil {
		return err
	}
	return p.replace(ctx, out, want, metav1.DeletePropagationBackground)
}

// renew replaces an object for its age, unless applying it in place would have failed.
func (p *pass) renew(ctx context.Context, out *Outcome, want *unstructured.Unstructured) error {
	if _, err := p.serverSideApply(ctx, out, want, true); err != nil && !immutable(err) {
		return err
	}
	return p.replace(ctx, out, want, metav1.DeletePropagationBackground)
}

// replace deletes out.before and creates want, once the server has shown that it would accept want.
func (p *pass) replace(ctx context.Context, out *Outcome, want *unstructured.Unstructured, propagation metav1.DeletionPropagation) error {
	// Validation and admission come before storage, so "already exists" means that both have passed.
	_, err := call(ctx, func(ctx context.Context) (*unstructured.Unstructured, error) {
		return out.api.Create(ctx, want, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}, FieldManager: p.manager, FieldValidation: metav1.FieldValidationStrict})
	})
	if err != nil && !apierrors.IsAlreadyExists(err) {
		return fmt.Errorf("was kept, as the server would refuse its replacement: %w", err)
	}
	if out.Change, out.after = Replaced, want; p.dry {
		return nil
	}
	if old := out.before; old != nil {
		if err := remove(ctx, out.api, old, propagation); err != nil {
			return err
		}
		err := p.until(ctx, out, "to be deleted", func(live *unstructured.Unstructured) bool { return live == nil || live.GetUID() != old.GetUID() })
		if err != nil {
			return err
		}
	}
	out.after, err = p.serverSideApply(ctx, out, want, false)
	return err
}

var immutableWords = regexp.MustCompile(`(?i)immutable|may not change|may not be changed|cannot change roleRef|cannot be changed|updates to .* are forbidden`)

// immutable reports an update that the server's own validation refused, and only for changing
// immutable fields. A webhook or a policy may use the same words, but is never overruled.
func immutable(err error) bool {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok || !apierrors.IsInvalid(err) || status.ErrStatus.Details == nil {
		return false
	}
	if message := status.ErrStatus.Message; strings.Contains(message, "admission webhook") || strings.Contains(message, "ValidatingAdmissionPolicy") {
		return false
	}
	causes := status.ErrStatus.Details.Causes
	return len(causes) > 0 && !slices.ContainsFunc(causes, func(c metav1.StatusCause) bool { return !immutableWords.MatchString(c.Message) })
}

// clientSide is the manager of the fields that client-side kubectl apply has set.
const clientSide = "kubectl-client-side-apply"

func fromClientSide(live *unstructured.Unstructured) bool {
	return live != nil && slices.ContainsFunc(live.GetManagedFields(), func(e metav1.ManagedFieldsEntry) bool {
		return e.Manager == clientSide && e.Operation == metav1.ManagedFieldsOperationUpdate && e.Subresource == ""
	})
}

// serverSideApply applies want. In the usual case that is a single request.
func (p *pass) serverSideApply(ctx context.Context, out *Outcome, want *unstructured.Unstructured, dry bool) (*unstructured.Unstructured, error) {
	options := metav1.ApplyOptions{FieldManager: p.manager, Force: p.Force}
	if dry {
		options.DryRun = []string{metav1.DryRunAll}
	}
	apply := func(ctx context.Context) (*unstructured.Unstructured, error) {
		return out.api.Apply(ctx, want.GetName(), want, options)
	}
	live, err := call(ctx, apply)
	if conflicts := conflictsOf(err); len(conflicts) > 0 {
		foreign := slices.DeleteFunc(conflicts, func(c conflict) bool { return c.owner == clientSide })
		if len(foreign) > 0 {
			return nil, conflictError(foreign, p.Run == "")
		}
		if options.Force = dry; dry {
			return call(ctx, apply)
		}
	} else if err != nil || dry || !fromClientSide(live) {
		return live, err
	}
	if err := p.adopt(ctx, out, want.GetName()); err != nil {
		return nil, fmt.Errorf("cannot adopt it from kubectl apply: %w", err)
	}
	return call(ctx, apply)
}

// adopt makes kubectl apply's fields ours, so that those dropped from the manifest are removed.
func (p *pass) adopt(ctx context.Context, out *Outcome, name string) error {
	for {
		live, err := get(ctx, out.api, name)
		if err != nil || live == nil {
			return err
		}
		patch, err := csaupgrade.UpgradeManagedFieldsPatch(live, sets.New(clientSide), p.manager)
		if err != nil || patch == nil {
			return err
		}
		_, err = call(ctx, func(ctx context.Context) (*unstructured.Unstructured, error) {
			return out.api.Patch(ctx, name, types.JSONPatchType, patch, metav1.PatchOptions{})
		})
		if !apierrors.IsConflict(err) {
			return err
		}
	}
}

type conflict struct{ field, owner string }

var conflictOwner = regexp.MustCompile(`conflict with "([^"]*)"`)

func conflictsOf(err error) []conflict {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok || status.ErrStatus.Details == nil {
		return nil
	}
	var conflicts []conflict
	for _, cause := range status.ErrStatus.Details.Causes {
		if cause.Type != metav1.CauseTypeFieldManagerConflict {
			continue
		}
		c := conflict{field: cause.Field, owner: cause.Message}
		if m := conflictOwner.FindStringSubmatch(cause.Message); m != nil {
			c.owner = m[1]
		}
		conflicts = append(conflicts, c)
	}
	return conflicts
}

func conflictError(conflicts []conflict, inSync bool) error {
	var parts []string
	for _, c := range conflicts {
		parts = append(parts, fmt.Sprintf("%s is owned by %q", c.field, c.owner))
	}
	remedy := `"# step: force-conflicts", or --force-conflicts for one run`
	if inSync {
		remedy = `"# step: force-conflicts always"`
	}
	return fmt.Errorf("%s (drop the field, or take it with %s)", strings.Join(parts, ", "), remedy)
}
