package action

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/step-upgrade/step/internal/change"
	"github.com/step-upgrade/step/internal/kube"
	"github.com/step-upgrade/step/internal/steps"
)

type patcher struct {
	request
	*steps.Patch
}

func (patcher) verbs() []string { return []string{"patch"} }

// targets finds the objects to patch, and says which choices match none. A selector may, since the patch may be what takes the label away.
func (p patcher) targets(ctx context.Context, patient bool) (targets []kube.Live, absent []change.Change, err error) {
	all, err := p.choose(ctx, patient && !p.Optional)
	if err != nil {
		return nil, nil, err
	}
	for _, c := range all {
		if err := p.check(c); err != nil {
			return nil, nil, err
		}
		if c.missing() != nil {
			absent = append(absent, change.Change{Object: c.ref(), Verb: change.Absent, Reason: "there is none to patch"})
		}
		if c.resource.Kind == "Secret" {
			p.Mask.LearnPatch(p.Body)
		}
	}
	return distinct(all), absent, nil
}

func (p patcher) check(c chosen) error {
	missing := c.missing()
	released := p.repeat && p.mayRelease()
	switch {
	case missing != nil && !p.Optional && (!c.served() || (!c.Selects() && !released)):
		return orOptional(missing)
	case missing != nil:
		return nil
	case p.IsRecord(c.objects[0].Ref()):
		return fmt.Errorf("%s holds this component's own record", c.objects[0].Ref())
	case p.Body["status"] != nil && c.resource.HasStatus:
		return fmt.Errorf("%s: the server would ignore a patch of its status", c)
	case p.Strategic && !kube.BuiltInGroup(c.resource.Group):
		return fmt.Errorf("%s: only built-in kinds take a strategic patch; use type: merge", c)
	}
	return nil
}

// mayRelease reports a patch of finalizers, with which an object that is being deleted goes.
func (p patcher) mayRelease() bool {
	metadata, _ := p.Body["metadata"].(map[string]any)
	return slices.ContainsFunc(slices.Collect(maps.Keys(metadata)), func(key string) bool { return strings.HasSuffix(key, "finalizers") })
}

func (p patcher) send(ctx context.Context, o kube.Live, dry bool) (*unstructured.Unstructured, error) {
	body, err := json.Marshal(p.Body)
	if err != nil {
		return nil, err
	}
	how := types.MergePatchType
	if p.Strategic {
		how = types.StrategicMergePatchType
	}
	options := metav1.PatchOptions{FieldManager: p.ActionManager(), FieldValidation: metav1.FieldValidationStrict, DryRun: kube.DryRun(dry)}
	after, err := p.Client.Patch(ctx, o.Key(), how, body, options)
	if err != nil && o.Resource.Kind == "Secret" {
		live, _ := p.Get(ctx, o.Key()) // The refusal may repeat what it has now.
		p.Mask.Learn(live)
	}
	return after, withoutObject(err)
}

// quotedObject is how the server repeats the whole patched object when it has a field that is unknown or of the wrong type.
var quotedObject = regexp.MustCompile(`(?s)Invalid value: "(\{|map\[).*[}\]]": `)

func withoutObject(err error) error {
	if apierrors.IsInvalid(err) && quotedObject.MatchString(err.Error()) {
		return errors.New(quotedObject.ReplaceAllString(err.Error(), ""))
	}
	return err
}

func (p patcher) run(ctx context.Context) error {
	targets, absent, err := p.targets(ctx, true)
	if err != nil {
		return err
	}
	for _, c := range absent {
		p.Changed(c)
	}
	return kube.Each(ctx, p.Notices, change.Patched, targets, func(ctx context.Context, o kube.Live) error {
		_, err := p.send(ctx, o, false)
		named := slices.ContainsFunc(p.Chosen, func(c steps.Choice) bool { return c.Name == o.Name })
		if (p.Optional || !named || p.mayRelease()) && p.MeansAbsent(ctx, o.Key(), err) {
			return nil
		}
		if err == nil && len(targets) <= kube.MaxListed {
			p.Changed(change.Change{Object: o.Ref(), Verb: change.Patched})
		}
		return err
	})
}

func (p patcher) preview(ctx context.Context) ([]change.Change, error) {
	targets, absent, err := p.targets(ctx, false)
	changes := make([]change.Change, len(targets))
	kube.Parallel(len(targets), func(i int) { changes[i] = p.previewOne(ctx, targets[i]) })
	return append(absent, changes...), err
}

func (p patcher) previewOne(ctx context.Context, o kube.Live) change.Change {
	before, err := p.Get(ctx, o.Key())
	if err != nil {
		return change.Failing(o.Ref(), err)
	}
	after, err := p.send(ctx, o, true)
	p.Mask.Learn(before, after)
	if err != nil {
		return change.Failing(o.Ref(), err)
	}
	c := change.Change{Object: o.Ref(), Verb: change.Patched, Before: kube.WithoutServerFields(before), After: kube.WithoutServerFields(after)}
	if reflect.DeepEqual(c.Before, c.After) {
		c.Verb = change.Unchanged
	}
	return c
}
