package action

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/step-upgrade/step/internal/kube"
	"github.com/step-upgrade/step/internal/progress"
	"github.com/step-upgrade/step/internal/steps"
)

type patcher struct {
	job
	*steps.Patch
}

func (patcher) verbs() []string { return []string{"patch"} }

// targets finds the objects to patch. A selector may match none, since the patch may be what takes the label away.
func (p patcher) targets(ctx context.Context, patient bool, none func(c chosen)) ([]kube.Live, error) {
	all, err := p.choose(ctx, patient && !p.Optional)
	if err != nil {
		return nil, err
	}
	released := p.Repeat && p.mayRelease()
	for _, c := range all {
		switch missing := c.missing(); {
		case missing != nil && !p.Optional && (!c.served() || (c.Name != "" && !released)):
			return nil, fmt.Errorf("%w; if that is fine, add optional: true", missing)
		case missing != nil:
			none(c)
		case p.Body["status"] != nil && c.resource.HasStatus:
			return nil, fmt.Errorf("%s: the server would ignore a patch of its status", c)
		case p.Strategic && !kube.BuiltInGroup(c.resource.Group):
			return nil, fmt.Errorf("%s: only built-in kinds take a strategic patch; use type: merge", c)
		case c.resource.Kind == "Secret":
			p.Mask.LearnPatch(p.Body)
		}
	}
	return p.toChange(all)
}

// mayRelease reports a patch of finalizers, with which an object that is being deleted goes.
func (p patcher) mayRelease() bool {
	metadata, _ := p.Body["metadata"].(map[string]any)
	return slices.ContainsFunc(slices.Collect(maps.Keys(metadata)), func(key string) bool { return strings.HasSuffix(key, "finalizers") })
}

func (p patcher) send(ctx context.Context, o kube.Live, dryRun ...string) (*unstructured.Unstructured, error) {
	body, _ := json.Marshal(p.Body) // It came from YAML that JSON can hold.
	kind := types.MergePatchType
	if p.Strategic {
		kind = types.StrategicMergePatchType
	}
	api := p.Objects(o.Resource, o.Namespace)
	after, err := kube.Patch(ctx, api, o.Name, kind, body, metav1.PatchOptions{FieldManager: p.ActionManager(), FieldValidation: metav1.FieldValidationStrict, DryRun: dryRun})
	if err != nil && o.Resource.Kind == "Secret" {
		live, _ := kube.Get(ctx, api, o.Name) // The refusal may repeat what it has now.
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
	targets, err := p.targets(ctx, true, func(c chosen) { p.Emit(progress.ObjectChanged{Object: c, Change: "there is none to patch"}) })
	if err != nil {
		return err
	}
	return p.Each(ctx, "patched", kube.Refs(targets), func(ctx context.Context, i int) error {
		o := targets[i]
		_, err := p.send(ctx, o)
		named := slices.ContainsFunc(p.Chosen, func(c steps.Choice) bool { return c.Name == o.Name })
		if kube.IsAbsent(err) && (p.Optional || !named || p.mayRelease()) {
			return nil
		} else if err == nil && len(targets) <= kube.MaxListed {
			p.Emit(progress.ObjectChanged{Object: o.Ref(), Change: "patched"})
		}
		return err
	})
}

func (p patcher) preview(ctx context.Context, out io.Writer) error {
	targets, err := p.targets(ctx, false, func(c chosen) { fmt.Fprintf(out, "%s: there is none to patch\n", c) })
	previews := make([]string, len(targets))
	kube.Parallel(len(targets), func(i int) {
		o := targets[i]
		before, err := kube.Get(ctx, p.Objects(o.Resource, o.Namespace), o.Name)
		after := before
		if err == nil {
			after, err = p.send(ctx, o, metav1.DryRunAll)
		}
		if p.Mask.Learn(before, after); err != nil {
			previews[i] = fmt.Sprintf("%s: would fail: %v\n", o.Ref(), p.Mask.Error(err))
		} else if hunks := p.Mask.Diff(kube.Stripped(before), kube.Stripped(after)); hunks != "" {
			previews[i] = fmt.Sprintf("%s: patched\n%s", o.Ref(), hunks)
		} else {
			previews[i] = fmt.Sprintf("%s: unchanged\n", o.Ref())
		}
	})
	fmt.Fprint(out, strings.Join(previews, ""))
	return err
}
