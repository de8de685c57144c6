package apply

import (
	"errors"
	"regexp"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/step-upgrade/step/internal/kube"
	"github.com/step-upgrade/step/internal/kube/object"
)

// This file tells an error that will last from one that only means that something is not there yet.

var (
	// lagging is what admission says of something that was made a moment ago, or that a controller is about to make.
	lagging     = regexp.MustCompile(`error looking up service account|no PriorityClass with name|RuntimeClass "[^"]*" not found|status unknown for quota`)
	notInSchema = regexp.MustCompile(`field not declared in schema|failed to create typed patch object|unknown field`)
)

// ErrNotYet marks an error of a [Strategy] that an earlier step may fix.
var ErrNotYet = errors.New("apply it in this step or an earlier one")

// lacksPrerequisite reports an error that may only mean that something which the object needs is not there yet.
func (p *Pass) lacksPrerequisite(o *object.Object, err error) bool {
	if errors.Is(err, kube.ErrNotServed) || lagging.MatchString(err.Error()) {
		return true
	}
	bySchema := apierrors.IsInvalid(err) || notInSchema.MatchString(err.Error())
	return bySchema && object.IsCustom(o.Unstructured) && p.Release.Brings(o.ID().Kind)
}

// mayLag adds a field that something other than the release has just given to a CRD.
func (p *Pass) mayLag(o *object.Object, err error) bool {
	return p.lacksPrerequisite(o, err) || (object.IsCustom(o.Unstructured) && notInSchema.MatchString(err.Error()))
}

// uncheckable reports a dry run that failed only because what the object needs is not there yet.
func (p *Pass) uncheckable(o *Outcome) bool {
	if !o.failed() {
		return false
	}
	for _, forNow := range []error{ErrNotYet, errUnknown, errNotAdopted, errRetiredManagers} {
		if errors.Is(o.Err, forNow) {
			return true
		}
	}
	return apierrors.IsNotFound(o.Err) || p.leftToAction(o) || p.lacksPrerequisite(o.Object, o.Err) || p.changesRulesFor(o)
}

// changesRulesFor reports a refusal by a namespace's quota, limits or Pod Security level, where the release itself sets those.
func (p *Pass) changesRulesFor(out *Outcome) bool {
	if !apierrors.IsForbidden(out.Err) {
		return false
	}
	words := map[object.Kind]string{object.Quota: "quota", object.LimitRange: " per ", object.Namespace: "PodSecurity"}
	for o := range p.Release {
		kind := o.Kind()
		namespace := o.GetNamespace()
		if kind == object.Namespace {
			namespace = o.GetName()
		}
		if words[kind] != "" && namespace == out.Ref.Namespace && strings.Contains(out.Err.Error(), words[kind]) {
			return true
		}
	}
	return false
}
