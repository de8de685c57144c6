package apply

import (
	"context"
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/step-upgrade/step/internal/change"
	"github.com/step-upgrade/step/internal/kube"
	"github.com/step-upgrade/step/internal/kube/object"
	"github.com/step-upgrade/step/internal/kube/wait"
)

// Outcome is what became of one object.
type Outcome struct {
	Object *object.Object
	Ref    kube.Ref
	Key    kube.Key
	// Verb is empty for one that failed, or was only tried out after a failure.
	Verb change.Verb
	// Before is set if the object was read first. Applied is the server's answer, and After is that less what a preview would adopt and remove.
	Before, Applied, After *unstructured.Unstructured
	Err                    error

	read, changed bool
	adopted       []string // the managers whose fields it took
	leftovers     leftovers
}

func (o *Outcome) failed() bool { return o.Err != nil }

// UID is that of the object that was applied, or empty.
func (o *Outcome) UID() types.UID {
	if o.Applied == nil || o.Verb == "" {
		return ""
	}
	return o.Applied.GetUID()
}

// Target is what to wait for, once the object has been applied.
func (o *Outcome) Target() wait.Target {
	return wait.Target{Key: o.Key, Want: o.Object.Unstructured, Applied: o.Applied, Changed: o.changed}
}

// fail sets an outcome's error. That of a wait for the object is cut down to what concerns it.
func (p *Pass) fail(out *Outcome, err error) {
	out.Err = err
	if waited, ok := errors.AsType[*wait.Error](err); ok && len(waited.Open) == 1 {
		out.Err = errors.New(waited.Open[0].Problem())
	}
}

// Await waits until each applied object is ready or one has failed, and sets the error of every one that is not ready.
func (p *Pass) Await(ctx context.Context, outcomes []*Outcome) {
	var targets []wait.Target
	byKey := map[kube.Key]*Outcome{}
	for _, o := range outcomes {
		if !o.failed() {
			targets = append(targets, o.Target())
			byKey[o.Key] = o
		}
	}
	if len(targets) == 0 {
		return
	}
	// It has no other kind of error, as it turns a failed read into that object's failure.
	if waited, ok := errors.AsType[*wait.Error](wait.Ready(ctx, p.Session, targets)); ok {
		for _, status := range waited.Open {
			byKey[status.Key].Err = errors.New(status.Problem())
		}
		p.last = append(p.last, waited.Last...)
	}
}

// Err names every object that failed. It is also an error if ctx has ended.
func (p *Pass) Err(ctx context.Context, outcomes []*Outcome) error {
	var lines []string
	for _, o := range outcomes {
		if o.failed() {
			lines = append(lines, fmt.Sprintf("%s: %v", o.Ref, o.Err))
		}
	}
	if err := kube.Failure(ctx, lines); err != nil {
		return &wait.Error{Cause: err, Last: p.last}
	}
	return nil
}

// ChangesIn lists what a pass that compares has changed.
func ChangesIn(outcomes []*Outcome) (changes []change.Change) {
	for _, out := range outcomes {
		if out.Verb != "" && out.Verb != change.Unchanged {
			changes = append(changes, change.Change{Object: out.Ref, Verb: out.Verb})
		}
	}
	return changes
}
