package upgrade

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/rs/zerolog"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/cluster"
	"github.com/step-upgrade/step/internal/manifest"
	"github.com/step-upgrade/step/internal/plan"
	"github.com/step-upgrade/step/internal/steps"
)

// diffTimeout bounds the preview of one step, which has no lock whose loss would end it.
const diffTimeout = 2 * time.Minute

// Machine is the real [Executor]: it runs scripts here, and applies manifests to the cluster.
type Machine struct {
	Scripts   *Scripts
	Manifests *manifest.Library
	Cluster   *cluster.Cluster // nil with a state file alone
	// Offline lets manifests pass their check without a cluster, for commands that apply nothing.
	Offline bool
	Force   bool
	Log     zerolog.Logger
	// Enclose, if set, is called before an attempt's output begins, and what it returns once that has ended.
	Enclose func(title string) (end func())

	applier *manifest.Applier
}

// Check implements [Executor].
func (m *Machine) Check(release *steps.Release, list []steps.Step) error {
	var problems steps.Problems
	problems.Add(m.Scripts.Check(release, list))
	problems.Add(m.checkManifests(release, list))
	return problems.Err()
}

func (m *Machine) checkManifests(release *steps.Release, list []steps.Step) error {
	i := slices.IndexFunc(list, func(s steps.Step) bool { return s.Kind == steps.Manifest })
	if i < 0 {
		return nil
	}
	var problems steps.Problems
	problems.Add(m.Manifests.Check(release))
	if m.Cluster == nil && !m.Offline {
		problems.Addf(list[i].Path, 0, "is a manifest, and with --state-file steps get no cluster unless --kubeconfig or --context names one")
	}
	return problems.Err()
}

// Bind implements [Executor].
func (m *Machine) Bind(lease *checkpoint.Lease) error {
	if err := m.bindManifests(lease); err != nil {
		return err
	}
	return m.Scripts.Bind(lease)
}

// bindManifests checks the lease before each request, so that a runner that wakes from being frozen sends none.
func (m *Machine) bindManifests(lease *checkpoint.Lease) error {
	if m.Cluster == nil {
		return nil
	}
	return m.connect(&http.Client{Transport: cluster.RoundTripper(func(r *http.Request) (*http.Response, error) {
		if err := lease.Err(); err != nil {
			return nil, err
		}
		return m.Cluster.HTTP.Transport.RoundTrip(r)
	})})
}

func (m *Machine) connect(client *http.Client) (err error) {
	m.applier, err = manifest.NewApplier(m.Manifests, m.Cluster.Config, client, m.Cluster.Now, m.Log)
	return err
}

// Run implements [Executor].
func (m *Machine) Run(ctx context.Context, a Attempt) Result {
	if m.Enclose != nil {
		defer m.Enclose(a.Title)()
	}
	if a.Hook != "" || a.Step.Kind == steps.Script {
		return m.Scripts.Run(ctx, a)
	}
	outcomes, err := m.applier.Apply(ctx, m.request(a.Upgrade, a.Release, a.Step))
	return Result{Failure: err, Objects: outcomes}
}

// request describes a manifest step of an upgrade, or of a sync if u is nil.
func (m *Machine) request(u *checkpoint.Upgrade, release *steps.Release, step steps.Step) manifest.Request {
	if u == nil {
		return manifest.Request{Release: release, Step: step, Force: step.Options.Force == steps.ForceAlways, Compare: true}
	}
	// The round makes a Job run again when a person, or a moved target, reopens its step.
	run := fmt.Sprintf("%s/%s/%d", u.ID, step.ID, u.Step(step.ID).Round)
	return manifest.Request{Release: release, Step: step, Force: m.Force || step.Options.Force != "", Run: run}
}

// Tidy implements [Executor].
func (m *Machine) Tidy(ctx context.Context, release *steps.Release, list []steps.Step) ([]string, error) {
	if m.applier == nil {
		return nil, nil
	}
	return m.applier.Prune(ctx, release, list)
}

// Diffs shows what each of a plan's manifest steps would change.
func (m *Machine) Diffs(ctx context.Context, p *plan.Plan) (map[steps.ID]string, error) {
	if m.Cluster == nil {
		return nil, plan.Usagef("--diff asks the cluster, and with --state-file there is none unless --kubeconfig or --context names one")
	}
	if err := m.connect(m.Cluster.HTTP); err != nil {
		return nil, err
	}
	diffs := map[steps.ID]string{}
	for _, step := range p.Steps(steps.Stages()...) {
		if step.Kind != steps.Manifest {
			continue
		}
		silent := &checkpoint.StoreError{Op: checkpoint.OpRead, Where: "the objects of " + string(step.ID), Cause: context.DeadlineExceeded}
		limited, cancel := context.WithTimeoutCause(ctx, diffTimeout, silent)
		diff, err := m.applier.Diff(limited, m.request(p.Upgrade, p.Release, step))
		if cancel(); err != nil {
			return nil, err
		}
		diffs[step.ID] = diff
	}
	return diffs, nil
}
