package action

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/step-upgrade/step/internal/kube"
	"github.com/step-upgrade/step/internal/kube/readiness"
	"github.com/step-upgrade/step/internal/steps"
	"github.com/step-upgrade/step/internal/steps/expression"
)

type waiter struct {
	job
	*steps.Wait
}

func (waiter) verbs() []string { return nil }

// vigil is what a wait remembers between its looks.
type vigil struct {
	waiter
	kinds *kube.Kinds
	// lacksKind is set when the kinds are to be asked for again.
	lacksKind bool
	first     map[types.UID]firstSight
}

type firstSight struct {
	object *unstructured.Unstructured
	waited time.Duration
}

func (w waiter) run(ctx context.Context) error {
	v := &vigil{waiter: w, first: map[types.UID]firstSight{}}
	watch := w.Watch(ctx)
	defer watch.Stop()
	return w.await(ctx, watch, func() ([]sighting, error) { return v.look(ctx, watch) })
}

func (w waiter) preview(ctx context.Context, out io.Writer) error {
	watch := w.Watch(ctx)
	defer watch.Stop()
	all, err := (&vigil{waiter: w, first: map[types.UID]firstSight{}}).look(ctx, watch)
	for _, s := range all {
		if s.State == readiness.Ready {
			s.Why = "it is as awaited"
		}
		fmt.Fprintf(out, "%s: awaited; now, %s\n", s.what, w.Mask.Message(s.Why))
	}
	return err
}

func (w *vigil) look(ctx context.Context, watch *kube.Watch) (all []sighting, err error) {
	if w.kinds == nil || (w.lacksKind && watch.Timely()) {
		if w.kinds, err = w.Kinds(ctx); err != nil {
			return nil, err
		}
	}
	w.lacksKind = false
	for _, choice := range w.Chosen {
		c := chosen{Choice: choice}
		var objects []unstructured.Unstructured
		if c.resource, err = w.kinds.Named(c.Kind); err == nil {
			objects, err = fetch(ctx, watch, c)
		}
		switch {
		case err != nil && (!c.served() || apierrors.IsNotFound(err)): // An operator may yet bring the kind.
			w.lacksKind, all = true, append(all, sighting{what: c, Verdict: waitingf("%v", err)})
		case err != nil:
			return nil, fmt.Errorf("%s: %w", c, err)
		case len(objects) == 0:
			all = append(all, sighting{what: c, Verdict: waitingf("there is none")})
		}
		for i := range objects {
			all = append(all, sighting{kube.RefOf(&objects[i]), &objects[i], w.judge(c.resource, &objects[i], watch.Waited())})
		}
	}
	return all, nil
}

func fetch(ctx context.Context, watch *kube.Watch, c chosen) ([]unstructured.Unstructured, error) {
	if c.Name == "" {
		return watch.List(ctx, c.resource, listedIn(c.Choice), c.Selector)
	}
	live, err := watch.Get(ctx, c.resource, listedIn(c.Choice), c.Name)
	if live == nil {
		return nil, err
	}
	return []unstructured.Unstructured{*live}, nil
}

func (w *vigil) judge(r kube.Resource, live *unstructured.Unstructured, waited time.Duration) readiness.Verdict {
	w.Mask.Learn(live)
	if w.FailIf != nil {
		switch holds, err := w.FailIf.Holds(live.Object); {
		case holds:
			return failedf("failed: %s%s", w.FailIf, stateFor(w.FailIf, live))
		case err != nil && !errors.Is(err, expression.ErrAbsent):
			return failedf("%v", err)
		}
	}
	if w.Until == nil {
		first, seen := w.first[live.GetUID()]
		if !seen {
			first = firstSight{live, waited}
			w.first[live.GetUID()] = first
		}
		return w.ready(r, first.object, live, waited-first.waited, false)
	}
	switch holds, err := w.Until.Holds(live.Object); {
	case holds:
		return readiness.Verdict{State: readiness.Ready}
	case err != nil && !errors.Is(err, expression.ErrAbsent):
		return failedf("%v", err)
	}
	return waitingf("%s is not true%s", w.Until, stateFor(w.Until, live))
}

var fieldOfObject = regexp.MustCompile(`\bobject((?:\.\??\w+)+)(\()?`)

// stateFor shows the fields that an expression reads, but for a Secret's.
func stateFor(condition *expression.Condition, live *unstructured.Unstructured) string {
	const longest = 300
	var facts []string
	for _, m := range fieldOfObject.FindAllStringSubmatch(condition.String(), -1) {
		path := strings.Split(strings.ReplaceAll(m[1], "?", ""), ".")[1:]
		if m[2] != "" {
			path = path[:len(path)-1] // That is a function.
		}
		text := "not set"
		if value, found, _ := unstructured.NestedFieldNoCopy(live.Object, path...); found {
			encoded, _ := json.Marshal(value) // It came from JSON.
			// Cutting it short could leave half of a value, which no mask would know.
			if text = string(encoded); len(text) > longest || live.GetKind() == "Secret" {
				text = summary(value)
			}
		}
		if fact := strings.Join(path, ".") + " is " + text; len(path) > 0 && !slices.Contains(facts, fact) {
			facts = append(facts, fact)
		}
	}
	if facts == nil {
		return ""
	}
	return "; " + strings.Join(facts, ", ")
}

// summary stands for a field that is not shown. Of conditions, it has the types and their statuses.
func summary(value any) string {
	items, _ := value.([]any)
	var conditions []string
	for _, item := range items {
		if condition, _ := item.(map[string]any); kube.Text(condition, "type") != "" {
			conditions = append(conditions, kube.Text(condition, "type")+"="+kube.Text(condition, "status"))
		}
	}
	return cmp.Or(strings.Join(conditions, " "), "set")
}
