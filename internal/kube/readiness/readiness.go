// Package readiness judges whether a live object is ready. It does no I/O.
package readiness

import (
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/cli-utils/pkg/kstatus/status"

	"github.com/step-upgrade/step/internal/steps"
	"github.com/step-upgrade/step/internal/steps/expression"
)

// State is how far an object is.
type State int

// The states.
const (
	Waiting State = iota
	Ready
	Failed
)

// Verdict is a state and its reason. For one that is Ready, a Why is a caveat that a person should hear.
type Verdict struct {
	State State
	Why   string
}

// Waitingf is the verdict on an object that is not ready yet.
func Waitingf(format string, args ...any) Verdict {
	return Verdict{Waiting, fmt.Sprintf(format, args...)}
}

// Failedf is the verdict on an object that will not become ready.
func Failedf(format string, args ...any) Verdict {
	return Verdict{Failed, fmt.Sprintf(format, args...)}
}

func failed(why string) Verdict { return Failedf("failed: %s", why) }

// Subject is an object that has been applied, and is being waited for.
type Subject struct {
	// Want is the manifest, Applied the server's answer to it, and Live the object as it is now.
	Want, Applied, Live *unstructured.Unstructured
	// Changed is set if applying it changed it.
	Changed bool
	Waited  time.Duration
	// BuiltIn is set for Kubernetes' own kinds. HasStatus is set if the kind has a status subresource.
	BuiltIn, HasStatus bool
	Rule               *steps.ReadyRule // nil unless the settings have one for the kind
}

// Judge says how far an object is.
func Judge(s Subject) Verdict {
	judge := builtIn(s.Live.GroupVersionKind().GroupKind().String())
	switch {
	case s.Rule != nil:
		return byRule(s.Rule, s.Live)
	case judge != nil:
		return judge(s)
	case s.BuiltIn:
		return byKstatus(s.Live)
	}
	return custom(s)
}

func byRule(rule *steps.ReadyRule, live *unstructured.Unstructured) Verdict {
	if rule.FailIf != nil {
		switch holds, err := rule.FailIf.Holds(live.Object); {
		case holds:
			return failed(rule.FailIf.String())
		case err != nil && !errors.Is(err, expression.ErrAbsent):
			return failed(err.Error())
		}
	}
	switch holds, err := rule.When.Holds(live.Object); {
	case holds:
		return Verdict{State: Ready}
	case err == nil:
		return Waitingf("%s is false", rule.When)
	case errors.Is(err, expression.ErrAbsent):
		return Waitingf("%s reads something that is %v", rule.When, err)
	default:
		return failed(err.Error())
	}
}

func byKstatus(live *unstructured.Unstructured) Verdict {
	result, err := status.Compute(live)
	switch {
	case err != nil:
		return Waitingf("%v", err)
	case result.Status == status.CurrentStatus:
		return Verdict{State: Ready}
	case result.Status == status.FailedStatus:
		return failed(result.Message)
	default:
		return Waitingf("%s", result.Message)
	}
}

func text(u *unstructured.Unstructured, path ...string) string {
	value, _, _ := unstructured.NestedString(u.Object, path...)
	return value
}

func number(u *unstructured.Unstructured, path ...string) int64 {
	value, _, _ := unstructured.NestedInt64(u.Object, path...)
	return value
}

func isSet(u *unstructured.Unstructured, path ...string) bool {
	value, _, _ := unstructured.NestedBool(u.Object, path...)
	return value
}
