package manifest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/step-upgrade/step/internal/clock"
	"github.com/step-upgrade/step/internal/kube"
)

// This file decides when an object is deleted and created again, and does that.

// update applies in place, and replaces the object only if it may be and an immutable field changed.
func (p *pass) update(ctx context.Context, out *Outcome, want *unstructured.Unstructured) (err error) {
	out.after, err = p.serverSideApply(ctx, out, want, p.dry())
	switch {
	case !p.immutable(ctx, out, err):
		return withMigration(want, err)
	case protected(want):
		return fmt.Errorf("%w (a %s is never deleted)", err, want.GetKind())
	case !out.object.policy.recreate:
		return fmt.Errorf(`%w (to delete and create it, annotate it with %srecreate: "true")`, err, kube.AnnotationPrefix)
	}
	if out.before, err = kube.Get(ctx, out.api, want.GetName()); err != nil {
		return err
	}
	return p.replace(ctx, out, want, metav1.DeletePropagationBackground)
}

// renew replaces an object for its age, unless applying it in place would have failed.
func (p *pass) renew(ctx context.Context, out *Outcome, want *unstructured.Unstructured) error {
	if _, err := p.serverSideApply(ctx, out, want, true); err != nil && !errors.Is(err, errNotAdopted) && !p.immutable(ctx, out, err) {
		return err
	}
	return p.replace(ctx, out, want, metav1.DeletePropagationBackground)
}

// replace deletes out.before and creates want, once the server has shown that it would accept want.
func (p *pass) replace(ctx context.Context, out *Outcome, want *unstructured.Unstructured, propagation metav1.DeletionPropagation) error {
	// Validation and admission come before storage, and quota is the last of them. So both errors mean that the rest has passed.
	_, err := kube.Call(ctx, func(ctx context.Context) (*unstructured.Unstructured, error) {
		return out.api.Create(ctx, want, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}, FieldManager: p.Manager, FieldValidation: metav1.FieldValidationStrict})
	})
	if err != nil && !apierrors.IsAlreadyExists(err) && (!fitsOnceDeleted(err, out.before, want) || p.anyQuotaExceeded(ctx, want.GetNamespace())) {
		return fmt.Errorf("was kept, as the server would refuse its replacement: %w", err)
	}
	if out.Change, out.after = Replaced, want; p.dry() {
		return nil
	}
	if old := out.before; old != nil {
		if kindOf(old) == kindStatefulSet {
			propagation = metav1.DeletePropagationOrphan // Its successor takes its pods and claims over.
		} else {
			propagation = p.claims.Sparing(ctx, out.resource, old, propagation)
		}
		if err := kube.Remove(ctx, out.api, old, propagation); err != nil {
			return err
		}
		err := p.until(ctx, out, "to be deleted", func(live *unstructured.Unstructured) bool { return live == nil || live.GetUID() != old.GetUID() })
		if err != nil {
			return err
		}
	}
	// A quota goes on counting the old object until its controller has seen it go.
	for refusal := error(nil); ; refusal = err {
		out.after, err = p.serverSideApply(ctx, out, want, false)
		switch {
		case err != nil && ctx.Err() != nil:
			return cmp.Or(refusal, err)
		case !apierrors.IsForbidden(err) || !overQuota.MatchString(err.Error()):
			return err
		}
		kube.SubjectOf(ctx).Retrying(err)
		_ = clock.Sleep(ctx, kube.RetryPause) // The next request fails if ctx has ended.
	}
}

var (
	immutableWords = regexp.MustCompile(`(?i)immutable|may not change|may not be changed|cannot change roleRef|cannot be changed|updates to .* are forbidden|failed rule: ` + unchangedRule + `$`)
	onlyUnchanged  = regexp.MustCompile(`^\s*` + unchangedRule + `\s*$`)
)

const unchangedRule = `(self(\.\w+)*\s*==\s*oldSelf(\.\w+)*|oldSelf(\.\w+)*\s*==\s*self(\.\w+)*)`

// refusedByServer reports an object that the server's own validation found invalid, and no webhook or policy.
func refusedByServer(err error) bool {
	return apierrors.IsInvalid(err) && !strings.Contains(err.Error(), "admission webhook") && !strings.Contains(err.Error(), "ValidatingAdmissionPolicy")
}

// immutable reports an update that the server's own validation refused, and only for changing immutable fields,
// in its own words or in one of the messages. A webhook or a policy may use the same words, but is never overruled.
func immutable(err error, messages ...string) bool {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok || !refusedByServer(err) || status.ErrStatus.Details == nil {
		return false
	}
	causes := status.ErrStatus.Details.Causes
	return len(causes) > 0 && !slices.ContainsFunc(causes, func(c metav1.StatusCause) bool {
		return !immutableWords.MatchString(c.Message) && !slices.ContainsFunc(messages, func(m string) bool { return strings.HasSuffix(c.Message, m) })
	})
}

// immutable also knows the messages that an object's CRD gives to its rules of "self == oldSelf", if the runner may read it.
func (p *pass) immutable(ctx context.Context, out *Outcome, err error) bool {
	if plain := immutable(err); plain || !apierrors.IsInvalid(err) || !isCustom(out.object.Unstructured) {
		return plain
	}
	definition, _ := kube.Get(ctx, p.Definitions(), out.resource.GroupResource().String())
	return definition != nil && immutable(err, unchangedMessages(definition.Object["spec"])...)
}

func unchangedMessages(node any) (messages []string) {
	switch node := node.(type) {
	case []any:
		for _, item := range node {
			messages = append(messages, unchangedMessages(item)...)
		}
	case fields:
		if message := strings.TrimSpace(kube.Text(node, "message")); message != "" && onlyUnchanged.MatchString(kube.Text(node, "rule")) {
			return []string{message}
		}
		for _, child := range node {
			messages = append(messages, unchangedMessages(child)...)
		}
	}
	return messages
}
