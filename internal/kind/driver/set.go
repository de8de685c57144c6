package driver

import (
	"context"
	"errors"
	"maps"
	"os"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/step-upgrade/step/internal/checkpoint/lock"
	"github.com/step-upgrade/step/internal/checkpoint/store"
	"github.com/step-upgrade/step/internal/console"
	"github.com/step-upgrade/step/internal/kube/cluster"
	"github.com/step-upgrade/step/internal/process"
	"github.com/step-upgrade/step/internal/progress"
	"github.com/step-upgrade/step/internal/steps"
)

// Host is this machine, as steps see it.
type Host struct {
	Environ               []string
	Stdin, Stdout, Stderr *os.File
	// Console has the runner's own output, which goes to the same streams.
	Console *console.Queue
	// Enclose, if set, is called before an attempt's output begins, and what it returns once that has ended.
	Enclose func(title string) (end func())
}

// Options are what the drivers are made with.
type Options struct {
	Host
	Settings *steps.Settings
	Cluster  *cluster.Cluster // nil with a state file alone
	Logs     store.LogStore
	// Record is the ConfigMap that holds the record. It is zero with a state file.
	Record    types.NamespacedName
	StateFile string
	Grace     time.Duration
	Progress  progress.Sink
	// Presence gives the file that scripts inherit, or nil.
	Presence func() *process.Presence
}

// Set hands each step to the driver of its kind. Hooks are scripts.
type Set struct {
	options    Options
	scripts    *scriptDriver
	connection *connection
	// withoutInventory is set once that has failed, in a command that can do without it.
	withoutInventory bool
	byKind           map[steps.Kind]Driver
}

// New makes every driver. It starts nothing and sends nothing.
func New(o Options) *Set {
	scripts, c := &scriptDriver{Options: o}, newConnection(o)
	return &Set{options: o, scripts: scripts, connection: c, byKind: map[steps.Kind]Driver{
		steps.Script:   scripts,
		steps.Manifest: &manifestDriver{c},
		steps.Actions:  &actionDriver{c},
		steps.Helm:     &helmDriver{actionDriver: actionDriver{c}},
	}}
}

// each calls visit for each kind among the steps, in order of first appearance, with the steps of that kind.
func (s *Set) each(list []steps.Step, visit func(Driver, []steps.Step)) {
	var kinds []steps.Kind
	byKind := map[steps.Kind][]steps.Step{}
	for _, step := range list {
		if byKind[step.Kind] == nil {
			kinds = append(kinds, step.Kind)
		}
		byKind[step.Kind] = append(byKind[step.Kind], step)
	}
	for _, kind := range kinds {
		visit(s.byKind[kind], byKind[kind])
	}
}

// Work is what a command is about to do.
type Work struct {
	Release *steps.Release
	Steps   []steps.Step
	Hooks   bool
	// ForReal is false for a command that only looks, and so can do without a cluster.
	ForReal bool
}

// Check finds, before anything runs, whatever would keep the work from being done.
func (s *Set) Check(w Work) error {
	var problems steps.Problems
	if w.Hooks {
		problems.Add(s.scripts.checkHooks(w.Release))
	}
	s.each(w.Steps, func(d Driver, list []steps.Step) {
		problems.Add(d.Check(w.Release, list))
		if first := list[0]; w.ForReal && s.options.Cluster == nil && first.Kind.Traits().NeedsCluster {
			problems.Addf(first.Path, 0, "is %s, and with --state-file steps get no cluster unless --kubeconfig or --context names one", first.Kind.WithArticle())
		}
	})
	return problems.Err()
}

// Lint lists what is allowed in a checked release, but is probably not meant.
func (s *Set) Lint(release *steps.Release) []string {
	var warnings []string
	for _, kind := range slices.Sorted(maps.Keys(s.byKind)) {
		if l, ok := s.byKind[kind].(linter); ok {
			warnings = append(warnings, l.Lint(release)...)
		}
	}
	return warnings
}

// LintSettings lists the settings that do nothing for any release that has been checked.
func (s *Set) LintSettings() (warnings []string) {
	for _, kind := range slices.Sorted(maps.Keys(s.byKind)) {
		if l, ok := s.byKind[kind].(linter); ok {
			warnings = append(warnings, l.LintSettings()...)
		}
	}
	return warnings
}

// Preflight checks attempts that are yet to be made, but for steps that have no-preflight.
func (s *Set) Preflight(ctx context.Context, list []Attempt) (findings []Finding, err error) {
	// Charts come first, as only rendering them shows which kinds they bring for the other steps.
	for _, kind := range []steps.Kind{steps.Helm, steps.Actions, steps.Manifest, steps.Script} {
		own := slices.DeleteFunc(slices.Clone(list), func(a Attempt) bool { return a.Step.Kind != kind || a.Step.Options.NoPreflight })
		if len(own) > 0 {
			more, failure := s.byKind[kind].Preflight(ctx, own)
			findings, err = append(findings, more...), errors.Join(err, failure)
		}
	}
	return findings, err
}

// Bind readies the drivers that the work needs, and ties them to a lease.
func (s *Set) Bind(lease *lock.Lease, w Work) error {
	list := w.Steps
	if w.Hooks && len(s.options.Settings.Hooks) > 0 {
		list = append(slices.Clone(list), steps.Step{Kind: steps.Script})
	}
	errs := []error{s.connection.Bind(lease)} // The inventory needs it, whatever the steps.
	s.each(list, func(d Driver, _ []steps.Step) { errs = append(errs, d.Bind(lease)) })
	return errors.Join(errs...)
}

// Run makes one attempt at a step or a hook.
func (s *Set) Run(ctx context.Context, a Attempt) Result {
	if s.options.Enclose != nil {
		defer s.options.Enclose(a.Task.String())()
	}
	if a.Task.Hook != "" {
		return s.scripts.Run(ctx, a)
	}
	return s.byKind[a.Step.Kind].Run(ctx, a)
}

// Preview shows what an attempt at a step would change.
func (s *Set) Preview(ctx context.Context, a Attempt) (string, error) {
	return s.byKind[a.Step.Kind].Preview(ctx, a)
}

// Render shows the objects that a step would apply, as far as that can be told without a cluster. Only some kinds of step have any.
func (s *Set) Render(ctx context.Context, release *steps.Release, step steps.Step, facts steps.Facts, showSecrets bool) ([]*unstructured.Unstructured, error) {
	if r, ok := s.byKind[step.Kind].(renderer); ok {
		return r.Render(ctx, release, step, facts, showSecrets)
	}
	return nil, nil
}

// CleanUp follows a stage whose steps have all succeeded, and says what it changed.
func (s *Set) CleanUp(ctx context.Context, a Attempt, list []steps.Step) (changes []string, err error) {
	s.each(list, func(d Driver, list []steps.Step) {
		if c, ok := d.(cleaner); ok {
			more, failure := c.CleanUp(ctx, a, list)
			changes, err = append(changes, more...), errors.Join(err, failure)
		}
	})
	return changes, err
}

// Close ends the processes and removes the files that the drivers made.
func (s *Set) Close() { s.scripts.close() }
