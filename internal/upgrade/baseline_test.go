package upgrade_test

import (
	"context"
	"errors"
	"path/filepath"
	"testing"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/checkpoint/store"
	"github.com/step-upgrade/step/internal/plan"
	"github.com/step-upgrade/step/internal/steps"
	"github.com/step-upgrade/step/internal/upgrade"
	"github.com/step-upgrade/step/test/harness"
)

// corruptStore has a record that cannot be decoded.
type corruptStore struct{ *process }

func (s corruptStore) Load(context.Context) (store.Snapshot, error) {
	_, err := checkpoint.Decode([]byte("{"))
	return store.Snapshot{}, s.fail(store.OpRead, err)
}

func TestABaselineOverACorruptRecordShowsOnlyWhatWasWritten(t *testing.T) {
	p := &process{world: newWorld(), name: "app", life: t.Context(), writes: []fault{{Kind: refuse}}}
	engine := upgrade.New(upgrade.Config{Settings: &steps.Settings{Name: "app"}, Store: corruptStore{p}, TTL: ttl, Drivers: p})
	request := plan.BaselineRequest{To: to("v1.0"), Replace: true, Reason: "it was corrupt"}

	summary, err := engine.Baseline(t.Context(), request)
	harness.Equal(t, "the write has failed", errors.Is(err, errInjected), true)
	harness.Equal(t, "a record is shown", summary.Record != nil, false)
	harness.Equal(t, "it counts as written", summary.Wrote, false)

	summary, err = engine.Baseline(t.Context(), request)
	harness.Must(t, err)
	harness.Equal(t, "the version", summary.Record.Applied.String(), "v1.0.0")
	harness.Equal(t, "it counts as written", summary.Wrote, true)
}

func TestABaselineOverACorruptRecordNotesItsSourceAndValues(t *testing.T) {
	s := harness.NewSite(t)
	s.Write("step.yaml", "name: app\nvalues: ['${STEP_CLUSTER}.yaml']\n")
	s.Write("eu.yaml", "region: eu\n")
	s.Write("v1.0/apply/1.sh", "true\n")
	settings, err := steps.LoadSettings(filepath.Join(s.Dir, "step.yaml"), steps.NeedAll, steps.Caller{ClusterName: "eu"})
	harness.Must(t, err)
	tree, err := steps.Open(s.Dir, settings)
	harness.Must(t, err)
	p := &process{world: newWorld(), name: "app", life: t.Context()}
	engine := upgrade.New(upgrade.Config{Settings: settings, Tree: tree, Store: corruptStore{p}, TTL: ttl, Drivers: p})

	summary, err := engine.Baseline(t.Context(), plan.BaselineRequest{To: to("v1.0"), Replace: true, Reason: "it was corrupt"})
	harness.Must(t, err)
	harness.Equal(t, "whose values it has", summary.Record.ValuesFor, "eu")
	harness.Equal(t, "it lacks its source", summary.Record.Applied.Source.IsZero(), false)
}
