package upgrade_test

import (
	"context"
	"strings"
	"testing"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/kind/driver"
	"github.com/step-upgrade/step/internal/plan"
	"github.com/step-upgrade/step/internal/support"
	"github.com/step-upgrade/step/test/harness"
)

// maskedReleases notes the releases whose values a report is told to mask.
type maskedReleases struct {
	*process
	names []string
}

func (m *maskedReleases) Diagnose(_ context.Context, _ *support.Report, _ *checkpoint.Record, releases []driver.Attempt, _ error) error {
	for _, a := range releases {
		m.names = append(m.names, a.Release.Name)
	}
	return nil
}

func TestAReportMasksTheReleaseThatARollbackApplies(t *testing.T) {
	tree := loadTree(t, map[string]string{"v1.0/apply/1.sh": "old", "v1.1/apply/1.sh": "new"})
	w := newWorld()
	w.baseline(t, "app", tree)
	p := &process{world: w, name: "app", user: "admin", passes: 1, failures: 1}
	_, err := p.runner(tree, ttl, 0).Run(t.Context(), plan.Request{Verb: plan.Upgrade, To: to("v1.1")})
	harness.Must(t, err)
	_, err = p.runner(tree, ttl, 0).Run(t.Context(), plan.Request{Verb: plan.Rollback, Reason: "it is slow"})
	if !w.record("app").Upgrade.RollsBack() {
		t.Fatalf("no rollback is open: %v", err)
	}

	masked := &maskedReleases{process: p}
	engine := p.runner(tree, ttl, 0)
	engine.Drivers = masked
	_, err = engine.Report(t.Context(), false, nil)
	harness.Must(t, err)
	harness.Contains(t, strings.Join(masked.names, " "), "v1.0")
}
