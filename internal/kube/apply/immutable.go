package apply

import (
	"context"
	"errors"
	"regexp"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/step-upgrade/step/internal/kube"
	"github.com/step-upgrade/step/internal/kube/object"
)

// This file tells from the server's refusal whether only replacing an object can change it.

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
		return !immutableWords.MatchString(c.Message) && !slices.ContainsFunc(messages, func(m string) bool {
			return strings.HasSuffix(c.Message, m)
		})
	})
}

// immutable also knows the messages that an object's CRD gives to its rules of "self == oldSelf", if the runner may read it.
func (p *Pass) immutable(ctx context.Context, out *Outcome, err error) bool {
	if immutable(err) {
		return true
	}
	if !apierrors.IsInvalid(err) || !object.IsCustom(out.Object.Unstructured) {
		return false
	}
	definition, _ := p.Get(ctx, out.Key.Resource.Definition()) // Without it, the object is left as it is.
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
