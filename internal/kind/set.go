// Package kind hands each step to the driver of its kind. Each driver is a package below this one.
// All that they say passes through here, and is masked on its way out.
package kind

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/step-upgrade/step/internal/change"
	"github.com/step-upgrade/step/internal/checkpoint/lock"
	"github.com/step-upgrade/step/internal/checkpoint/store"
	"github.com/step-upgrade/step/internal/kind/driver"
	"github.com/step-upgrade/step/internal/kind/helm"
	"github.com/step-upgrade/step/internal/kind/manifest"
	"github.com/step-upgrade/step/internal/kind/script"
	"github.com/step-upgrade/step/internal/kube"
	"github.com/step-upgrade/step/internal/kube/object"
	"github.com/step-upgrade/step/internal/mask"
	"github.com/step-upgrade/step/internal/progress"
	"github.com/step-upgrade/step/internal/steps"
)

// Set is the drivers of one component. Hooks are scripts.
type Set struct {
	env       *driver.Env
	drivers   []entry
	scripts   *script.Driver
	manifests *manifest.Driver
	charts    *helm.Driver

	learnt   learnt
	progress progress.Sink // not masked
	logs     store.LogStore
	lease    atomic.Pointer[lock.Lease] // nil until it is bound
	// unconnected is why there is no session, although there is a cluster.
	unconnected error
	// withoutInventory is set once that has failed, in a command that can do without it.
	withoutInventory bool
}

// New makes every driver. It starts nothing and sends nothing.
func New(o driver.Options, sink progress.Sink, logs store.LogStore) *Set {
	masker := mask.New()
	env := &driver.Env{
		Options: o,
		Notices: &kube.Notices{Sink: sink.Masked(masker.Message)},
		Mask:    masker,
		Objects: object.NewIndex(),
	}
	s := &Set{env: env, scripts: script.New(env), manifests: manifest.New(env), charts: helm.New(env), progress: sink, logs: logs}
	s.learnt = learnt{releases: map[*steps.Release]bool{}, stored: map[string]bool{}}
	if o.Cluster != nil {
		env.Session, s.unconnected = s.connect()
	}
	s.drivers = drivers(env, s.charts, s.manifests, s.scripts)
	return s
}

func (s *Set) driverOf(kind steps.Kind) driver.Driver {
	return s.drivers[slices.IndexFunc(s.drivers, func(e entry) bool { return e.kind == kind })].Driver
}

// byKind parts steps by their kinds, in order of first appearance.
func byKind(list []steps.Step) [][]steps.Step {
	var groups [][]steps.Step
	for _, step := range list {
		if i := slices.IndexFunc(groups, func(group []steps.Step) bool { return group[0].Kind == step.Kind }); i >= 0 {
			groups[i] = append(groups[i], step)
		} else {
			groups = append(groups, []steps.Step{step})
		}
	}
	return groups
}

// Check finds, before anything runs, whatever would keep the work from being done.
func (s *Set) Check(w driver.Work) error {
	s.learnRelease(w.Release)
	var problems steps.Problems
	problems.Add(s.unconnected)
	if w.Hooks {
		problems.Add(s.scripts.CheckHooks(w.Release))
	}
	for _, group := range byKind(w.Steps) {
		first := group[0]
		problems.Add(s.driverOf(first.Kind).Check(w.Release, group))
		if w.ForReal && s.env.Cluster == nil && first.Kind.Traits().NeedsCluster {
			problems.Addf(first.Path, 0, "is %s, and with --state-file steps get no cluster unless --kubeconfig or --context names one", first.Kind.WithArticle())
		}
	}
	return s.maskedError(problems.Err())
}

// Lint lists what is allowed in a checked release, but is probably not meant.
func (s *Set) Lint(release *steps.Release) []string { return s.maskedAll(s.manifests.Lint(release)) }

// LintSettings lists the settings that do nothing for any release that has been checked.
func (s *Set) LintSettings() []string { return s.manifests.LintSettings() }

// Preflight checks attempts that are yet to be made, but for steps that have no-preflight.
func (s *Set) Preflight(ctx context.Context, list []driver.Attempt) ([]steps.Finding, error) {
	s.learnBeforePreflight(ctx, list)
	findings := missingOutputs(list)
	var errs []error
	for _, d := range s.drivers {
		own := slices.DeleteFunc(slices.Clone(list), func(a driver.Attempt) bool { return a.Step.Kind != d.kind || a.Step.Options.NoPreflight })
		if len(own) > 0 {
			found, err := d.Preflight(ctx, own)
			findings = append(findings, found...)
			errs = append(errs, s.maskedError(err))
		}
	}
	return s.maskedFindings(findings), errors.Join(errs...)
}

// missingOutputs finds the steps that use an output which the upgrade lacks, and that no script is left to write.
func missingOutputs(list []driver.Attempt) (findings []steps.Finding) {
	for _, a := range list {
		if a.Upgrade == nil || a.FollowsScript || a.FollowsUpgrade || a.Step.Options.NoPreflight {
			continue
		}
		if missing := a.Step.MissingOutput(a.Scope()); missing != "" {
			problem := &steps.Problem{Path: a.Step.Path, Text: "would fail: " + missing + " is not recorded, and no script runs before it that could write it"}
			findings = append(findings, steps.Finding{Problem: problem, Fatal: true})
		}
	}
	return findings
}

// Bind comes before Run. It ties all later work to a lease, so that none goes on past its expiry. Only verifications run without one.
func (s *Set) Bind(lease *lock.Lease, w driver.Work) error {
	s.lease.Store(lease)
	hasHooks := w.Hooks && len(s.env.Settings.Hooks) > 0
	if hasHooks || slices.ContainsFunc(w.Steps, func(step steps.Step) bool { return step.Kind == steps.Script }) {
		return errors.Join(s.unconnected, s.scripts.Bind(lease))
	}
	return s.unconnected
}

// Run makes one attempt at a step or a hook.
func (s *Set) Run(ctx context.Context, a driver.Attempt) driver.Result {
	if s.env.Enclose != nil {
		defer s.env.Enclose(a.Task.String())()
	}
	defer s.env.Mask.Enter(a.Step.Path)()
	var result driver.Result
	switch {
	case a.Task.Hook != "" || a.Step.Kind == steps.Script:
		result = s.scripts.Run(ctx, a)
		result.Tail = s.maskedTail(result.Tail)
	case a.Step.Kind == steps.Off:
		result = off{}.Run(ctx, a)
	default:
		result = s.runInCluster(ctx, a)
	}
	if result.Tail != nil {
		s.keepLog(ctx, a.Step.ID, &result)
	}
	return s.maskedResult(result)
}

func (s *Set) runInCluster(ctx context.Context, a driver.Attempt) driver.Result {
	if err := a.Step.CheckKnown(a.Scope()); err != nil {
		return driver.Result{Failure: err, NotLaunched: true}
	}
	s.learnAll(ctx, a)
	result := s.driverOf(a.Step.Kind).Run(ctx, a)
	if result.Failure != nil && !result.NotLaunched {
		s.showLastLines(a, &result)
	}
	return result
}

// Preview says what an attempt at a step would change.
func (s *Set) Preview(ctx context.Context, a driver.Attempt) ([]change.Change, error) {
	if s.unconnected != nil {
		return nil, s.unconnected
	}
	defer s.env.Mask.Enter(a.Step.Path)()
	s.learnAll(ctx, a)
	ctx, cancel := a.LimitForecast(ctx)
	defer cancel()
	changes, err := s.driverOf(a.Step.Kind).Preview(ctx, a)
	err = cmp.Or(err, context.Cause(ctx))
	if err != nil {
		return nil, s.maskedError(err)
	}
	return s.maskedPreview(changes, a.ShowSecrets), nil
}

// Render shows the objects that a step would apply, as far as that can be told without a cluster. Only some kinds of step have any.
func (s *Set) Render(ctx context.Context, release *steps.Release, step steps.Step, facts steps.Facts, showSecrets bool) ([]*unstructured.Unstructured, error) {
	r, renders := s.driverOf(step.Kind).(renderer)
	if !renders {
		return nil, nil
	}
	defer s.env.Mask.Enter(step.Path)()
	s.learnRelease(release)
	a := driver.Attempt{Release: release, Step: step, Given: facts}
	objects, err := r.Render(ctx, a)
	if err != nil {
		return nil, s.maskedError(err)
	}
	if !showSecrets {
		s.learnLaterCharts(ctx, a)
	}
	unscoped := s.env.Objects.Of(release.Steps).Unscoped()
	shown := make([]*unstructured.Unstructured, len(objects))
	for i, o := range objects {
		shown[i] = s.maskedObject(o.Unstructured, showSecrets)
		if unscoped(o) {
			shown[i].SetNamespace("")
		}
	}
	return shown, nil
}

// CleanUp follows a stage whose steps have all succeeded. It prunes the old versions of their objects, and says which. It lets their Jobs expire.
func (s *Set) CleanUp(ctx context.Context, a driver.Attempt, list []steps.Step) ([]change.Change, error) {
	changes, err := s.manifests.PruneVersions(ctx, a, list)
	if err != nil {
		err = fmt.Errorf("old versions were kept: %w", err)
	}
	if a.Upgrade != nil && s.env.Session != nil {
		err = errors.Join(err, s.manifests.GiveTTLs(ctx, a, list))
	}
	return s.maskedHistory(changes), s.maskedError(err)
}

// Close ends the processes and removes the files that the drivers made.
func (s *Set) Close() {
	s.scripts.Close()
	s.charts.Close()
}
