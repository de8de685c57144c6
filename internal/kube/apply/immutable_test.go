package apply

import (
	"errors"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

func TestOnlyTheServersOwnWordMakesAFieldImmutable(t *testing.T) {
	invalid := func(details ...string) error {
		var faults field.ErrorList
		for _, detail := range details {
			faults = append(faults, field.Invalid(field.NewPath("spec"), "x", detail))
		}
		return apierrors.NewInvalid(schema.GroupKind{Kind: "Thing"}, "a", faults)
	}
	for name, c := range map[string]struct {
		err  error
		want bool
	}{
		"an immutable field":       {invalid("field is immutable"), true},
		"a CRD's rule":             {invalid("failed rule: self == oldSelf"), true},
		"a CRD's own message":      {invalid("size is fixed"), true},
		"another fault beside it":  {invalid("field is immutable", "must be positive"), false},
		"a webhook with its words": {invalid(`admission webhook "a" denied the request: field is immutable`), false},
		"no refusal":               {errors.New("field is immutable"), false},
	} {
		if got := immutable(c.err, "size is fixed"); got != c.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}
