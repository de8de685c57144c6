package kind

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/step-upgrade/step/internal/image"
	"github.com/step-upgrade/step/internal/kind/driver"
	"github.com/step-upgrade/step/internal/kind/helm"
	"github.com/step-upgrade/step/internal/kind/manifest"
	"github.com/step-upgrade/step/internal/kube"
	"github.com/step-upgrade/step/internal/kube/object"
	"github.com/step-upgrade/step/internal/progress"
	"github.com/step-upgrade/step/internal/steps"
	"github.com/step-upgrade/step/internal/steps/values"
)

// This file lists a release's images.

// dummyValue takes the place of what only a run will know, so that a chart can be rendered. It does as a text and as a number.
const dummyValue = "908172635"

// Images lists those of a release and of its down steps, as the tree names them. With an error, it still returns those of the other steps.
// Its warnings are of images that it cannot tell.
func (s *Set) Images(ctx context.Context, release *steps.Release, facts steps.Facts) (list image.List, warnings []string, err error) {
	s.learnRelease(release)
	// It has drivers of its own, as those of a run keep the objects as they are applied.
	env := &driver.Env{Options: s.env.Options, Session: s.env.Session, Mask: s.env.Mask, Objects: object.NewIndex()}
	var noticed progress.Warnings
	env.Notices = &kube.Notices{Sink: noticed.Collect(nil)}
	l := &imageLister{env: env, manifests: manifest.New(env), charts: s.charts.Beside(env), list: image.List{}}
	defer l.charts.Close()
	var problems steps.Problems
	for _, r := range []*steps.Release{release, release.Downs()} {
		for _, step := range r.Readable() {
			problems.Add(l.addStep(ctx, driver.Attempt{Release: r, Step: step, Given: withDummyValues(facts, step)}))
		}
	}
	rules := release.ImageRules()
	for _, ref := range rules.Extra {
		if l.list[ref] == nil && !rules.Ignores(ref) {
			l.list.Add(ref, image.Place{Field: "images.extra"})
		}
	}
	for _, places := range l.list {
		for i := range places {
			places[i].Object = s.masked(places[i].Object)
			places[i].Field = s.masked(places[i].Field)
		}
	}
	return l.list, s.maskedAll(slices.Concat(noticed.All(), l.warnings)), cmp.Or(context.Cause(ctx), s.maskedError(problems.Err()))
}

func withDummyValues(known steps.Facts, step steps.Step) steps.Facts {
	facts := steps.Facts{Versions: map[values.Fact]string{values.From: "v0.0." + dummyValue, values.Cluster: dummyValue}}
	maps.Copy(facts.Versions, known.Versions)
	facts.Abandoned = facts.Versions
	if step.Of != "" && known.Abandoned != nil {
		facts.Abandoned = known.Abandoned
	}
	facts.Outputs = func(before steps.ID) map[string]string {
		outputs := map[string]string{}
		for _, key := range step.OutputKeys() {
			outputs[values.OutputKey(key)] = dummyValue
		}
		if known.Outputs != nil {
			maps.Copy(outputs, known.Outputs(before))
		}
		return outputs
	}
	return facts
}

type imageLister struct {
	env       *driver.Env
	manifests *manifest.Driver
	charts    *helm.Driver
	list      image.List
	warnings  []string
}

func (l *imageLister) addStep(ctx context.Context, a driver.Attempt) (err error) {
	defer l.env.Mask.Enter(a.Step.Path)()
	var objects []*object.Object
	switch a.Step.Kind {
	case steps.Manifest:
		objects, err = l.manifests.Render(ctx, a)
	case steps.Helm:
		objects, err = l.charts.Render(ctx, a)
	case steps.Actions:
		var parts []steps.Part
		parts, err = l.env.Parts(a)
		for _, part := range parts {
			if patch, patches := part.Action.(*steps.Patch); patches && !patch.ChoosesSecrets() {
				l.add(a, "Patch", patch.Body)
			}
		}
	}
	for _, o := range objects {
		l.add(a, o.GetKind()+" "+o.GetName(), o.Object)
	}
	return err
}

func (l *imageLister) add(a driver.Attempt, name string, content map[string]any) {
	for _, use := range a.Release.Home(a.Step).ImageRules().Find(content) {
		switch {
		case use.Ref == "":
			l.warnings = append(l.warnings, fmt.Sprintf("%s: %s: %s is no valid image, so it is not listed", a.Step.ID, name, use.Field))
		case strings.Contains(string(use.Ref), dummyValue) || strings.Contains(string(use.Ref), steps.ClusterHole):
			l.warnings = append(l.warnings, fmt.Sprintf("%s: %s: %s depends on what only a run knows; name that image under images.extra", a.Step.ID, name, use.Field))
		default:
			l.list.Add(use.Ref, image.Place{Step: string(a.Step.ID), Object: name, Field: use.Field, InPod: use.InPod})
		}
	}
}
