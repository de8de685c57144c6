package object

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/step-upgrade/step/internal/kube"
	"github.com/step-upgrade/step/internal/steps"
)

const defaultVersions = 5

// Policy is what an object's annotations ask for.
type Policy struct {
	Recreate  bool
	Versioned bool
	// Versions is how many of them to keep.
	Versions int
	MaxAge   time.Duration
}

func readPolicy(annotations map[string]string) (Policy, []error) {
	p := Policy{Versions: defaultVersions}
	setters := map[string]func(string) error{
		kube.KeepAnnotation:                    flagSetter(new(bool)), // The guard reads it from the live object.
		kube.AnnotationPrefix + "recreate":     flagSetter(&p.Recreate),
		kube.AnnotationPrefix + "versioned":    flagSetter(&p.Versioned),
		kube.AnnotationPrefix + "num-versions": p.setVersions,
		kube.AnnotationPrefix + "max-duration": p.setMaxAge,
	}
	var errs []error
	for _, key := range slices.Sorted(maps.Keys(annotations)) {
		if !strings.HasPrefix(key, kube.AnnotationPrefix) {
			continue
		}
		if setters[key] == nil {
			errs = append(errs, fmt.Errorf("unknown annotation %q%s", key, steps.Suggest(key, slices.Sorted(maps.Keys(setters)))))
		} else if err := setters[key](strings.TrimSpace(annotations[key])); err != nil {
			errs = append(errs, fmt.Errorf("annotation %s: %w", key, err))
		}
	}
	return p, errs
}

func flagSetter(field *bool) func(string) error {
	return func(value string) error {
		set, err := strconv.ParseBool(strings.ToLower(value))
		if err != nil {
			return fmt.Errorf(`expected "true" or "false", not %q`, value)
		}
		*field = set
		return nil
	}
}

func (p *Policy) setVersions(value string) error {
	count, err := strconv.Atoi(value)
	if err != nil || count < 1 {
		return fmt.Errorf("expected a whole number from 1 up, not %q", value)
	}
	p.Versions = count
	return nil
}

func (p *Policy) setMaxAge(value string) error {
	age, err := steps.ParseDuration(value)
	if err != nil {
		return fmt.Errorf("%q is not a duration such as 90s, 10m or 168h", value) // In full, so that a mask knows it.
	}
	if age < time.Second {
		return fmt.Errorf("expected at least 1s, not %q", value)
	}
	p.MaxAge = age
	return nil
}

// AsksToBeRecreated reports a live object that has the annotation "recreate".
func AsksToBeRecreated(live *unstructured.Unstructured) bool {
	policy, _ := readPolicy(live.GetAnnotations()) // It has step's own stamps too.
	return policy.Recreate
}
