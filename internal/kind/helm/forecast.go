package helm

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	release "helm.sh/helm/v4/pkg/release/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/step-upgrade/step/internal/kind/manifest"
	"github.com/step-upgrade/step/internal/kube"
	"github.com/step-upgrade/step/internal/steps"
)

// This file tells what a step that has yet to run would do. It writes nothing.

// Outlook is what may happen before a step runs.
type Outlook struct {
	// AfterPrepare is set if a prepare step comes first, and AfterChange if a migrate or apply step does.
	AfterPrepare, AfterChange bool
}

// forecast is a step's next revision, with all that comes with it.
type forecast struct {
	*content
	*revision
	pre, post []hook
}

func (f *forecast) hookObjects() (objects []*manifest.Object) {
	for _, h := range slices.Concat(f.pre, f.post) {
		objects = append(objects, h.objects...)
	}
	return objects
}

func (a *attempt) forecast(ctx context.Context) (*forecast, error) {
	f := &forecast{}
	var err error
	if f.content, err = a.loadContent(ctx); err != nil {
		return f, err
	}
	brought := f.wanted(nil)
	if a.CreateNamespace {
		brought = append(brought, &manifest.Object{Unstructured: a.namespaceObject()})
	}
	if f.revision, err = a.nextRevision(ctx, f.content); err == nil {
		f.pre, _ = a.hooksOf(f.Release, f.revision.pre) // Rendering has checked them.
		f.post, _ = a.hooksOf(f.Release, f.revision.post)
		brought = slices.Concat(brought, f.objects, f.hookObjects())
	}
	a.Library.NoteChart(a.Step, brought)
	return f, err
}

// findings gathers those of one step.
type findings struct {
	*attempt
	line int
	list []manifest.Finding
}

func (f *findings) add(fatal bool, err error) {
	if err != nil {
		f.list = append(f.list, manifest.Finding{Problem: &steps.Problem{Path: f.Step.Path, Line: f.line, Text: f.Mask.Message(err.Error())}, Fatal: fatal})
	}
}

func (f *findings) wouldFail(err error) {
	if err != nil {
		f.add(false, fmt.Errorf("would fail: %s: %w", f.name(), err))
	}
}

// onAnyCluster matches the faults of rendering that no cluster could change.
var onAnyCluster = regexp.MustCompile(`values don't meet the specifications|parse error at`)

// Preflight fetches and renders a step's chart, and checks that against the cluster. Without a cluster, it fetches nothing.
func (r *Runner) Preflight(ctx context.Context, request Request, line int, outlook Outlook) ([]manifest.Finding, error) {
	a := &attempt{Runner: r, Request: request}
	found := &findings{attempt: a, line: line}
	if ctx = r.About(ctx, a.name(), true); r.Applier != nil {
		found.checkRelease(ctx, outlook)
	}
	if request.Uninstall || (request.Remote() && r.Applier == nil) {
		return found.list, context.Cause(ctx)
	}
	f, err := a.forecast(ctx)
	switch {
	case errors.As(err, new(unknownError)):
	case errors.As(err, new(missingError)) && outlook.AfterPrepare:
		if r.Applier == nil {
			r.Warnf("%s: %v; prepare has to see to that", request.Step.Path, err)
		}
	case errors.As(err, new(renderError)) && f.content != nil && f.asksCluster && !onAnyCluster.MatchString(err.Error()) && r.Applier == nil:
		r.Warnf("%s: without a cluster, %v", request.Step.Path, err)
	case err != nil:
		found.add(true, err)
	case r.Applier != nil:
		return found.list, found.checkObjects(ctx, f, outlook)
	}
	return found.list, nil
}

func (f *findings) checkRelease(ctx context.Context, outlook Outlook) {
	err := f.readHistory(ctx)
	if err == nil {
		err = f.checkNotBusy()
	}
	f.wouldFail(err)
	secrets := kube.CoreResource("secrets", "Secret")
	if missing := f.Applier.MissingRights(ctx, secrets, f.Namespace, "", "get", "create", "update", "delete"); missing != "" && !apierrors.IsForbidden(err) {
		f.wouldFail(errors.New(missing))
	}
	if err == nil && f.last() == nil && !f.CreateNamespace && !f.Uninstall && !outlook.AfterChange {
		if live, err := kube.Get(ctx, f.Applier.Core("namespaces", ""), f.Namespace); live == nil && err == nil {
			f.wouldFail(errors.New("its namespace does not exist; add createNamespace: true"))
		}
	}
}

func (f *findings) checkObjects(ctx context.Context, next *forecast, outlook Outlook) error {
	// An earlier step or hook may well be there to clear the way.
	mayClear := slices.ContainsFunc(next.pre, hook.works)
	unowned := f.checkOwnership(ctx, next.objects)
	f.wouldFail(unowned)
	old := f.objectsIn(f.inEffect())
	doomed, _ := f.dropped(ctx, old, next.wanted(next.objects), func(kube.Ref, string) {}) // What cannot be read is a missing right, below.
	for _, o := range doomed {
		if kube.Protected(o.Resource.GroupKind()) {
			f.add(false, fmt.Errorf("would delete %s, with its data, as the chart no longer has it; to keep it, annotate it with %s=keep", o.Ref(), policyAnnotation))
		}
	}
	for _, check := range []struct {
		request manifest.Request
		tryOut  bool
	}{
		{f.forCRDs(next.content), outlook.AfterChange},
		{f.forObjects(&manifest.Chart{Objects: next.hookObjects()}), false},
		{f.forObjects(&manifest.Chart{Objects: next.objects, ClientSide: clientSide(next.Release), Earlier: old}), outlook.AfterChange && !mayClear && unowned == nil},
	} {
		more, err := f.Applier.Preflight(ctx, check.request, check.tryOut)
		for _, finding := range more {
			f.add(finding.Fatal, finding.Problem)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Preview shows what a step would change in the cluster as it is now.
func (r *Runner) Preview(ctx context.Context, request Request) (string, error) {
	a := &attempt{Runner: r, Request: request}
	var out strings.Builder
	switch err := a.preview(r.About(ctx, a.name(), true), &out); {
	case ctx.Err() != nil:
	case errors.As(err, new(unknownError)) || errors.As(err, new(missingError)):
		fmt.Fprintf(&out, "%s: cannot be checked yet: %v\n", a.name(), r.Mask.Error(err))
	case err != nil:
		fmt.Fprintf(&out, "%s: would fail: %v\n", a.name(), r.Mask.Error(err))
	}
	return out.String(), context.Cause(ctx)
}

func (a *attempt) preview(ctx context.Context, out *strings.Builder) error {
	if err := a.readHistory(ctx); err != nil {
		return err
	}
	old := a.objectsIn(a.inEffect())
	if a.Uninstall && a.last() == nil {
		fmt.Fprintf(out, "%s: already absent\n", a.name())
		return nil
	} else if a.Uninstall {
		fmt.Fprintf(out, "%s: uninstalled\n", a.name())
		return a.previewDrops(ctx, out, old, nil)
	}
	f, err := a.forecast(ctx)
	if err != nil {
		return err
	}
	fmt.Fprintf(out, "%s: revision %d, of the chart %s\n", a.name(), f.Version, f.title)
	for event, hooks := range []([]hook){f.pre, f.post} {
		for _, h := range hooks {
			fmt.Fprintf(out, "%s %s: a %s hook\n", h.Kind, h.Name, []release.HookEvent{f.revision.pre, f.revision.post}[event])
		}
	}
	if err := a.previewDrops(ctx, out, old, f.wanted(f.objects)); err != nil {
		return err
	}
	for _, request := range []manifest.Request{a.forCRDs(f.content), a.forObjects(&manifest.Chart{Objects: f.objects, ClientSide: clientSide(f.Release), Earlier: old})} {
		diff, err := a.Applier.Diff(ctx, request)
		if out.WriteString(diff); err != nil {
			return err
		}
	}
	return nil
}

func (a *attempt) previewDrops(ctx context.Context, out *strings.Builder, old, wanted []*manifest.Object) error {
	doomed, err := a.dropped(ctx, old, wanted, func(o kube.Ref, why string) { fmt.Fprintf(out, "%s: kept, as %s\n", o, why) })
	for _, o := range doomed {
		fmt.Fprintf(out, "%s: deleted\n", o.Ref())
	}
	return err
}

// Render lists the objects of a first installation, in their order and with its hooks, as far as that can be told without a cluster.
func (r *Runner) Render(ctx context.Context, request Request, showSecrets bool) ([]*unstructured.Unstructured, error) {
	if request.Uninstall {
		return nil, nil
	}
	f, err := (&attempt{Runner: r, Request: request}).forecast(ctx)
	if errors.As(err, new(unknownError)) {
		r.Warnf("%s is left out, as %v; --set, --from and --cluster-name give what only a run knows", request.Step.ID, err)
		return nil, nil
	} else if err != nil {
		return nil, r.Mask.Error(err)
	}
	objects := slices.Concat(f.crds, (&forecast{pre: f.pre}).hookObjects(), f.objects, (&forecast{post: f.post}).hookObjects())
	return r.Library.Show(request.Request.Release, objects, showSecrets), nil
}
