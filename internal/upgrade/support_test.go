package upgrade_test

import (
	"context"
	"fmt"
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
	names       []string
	whyUnmasked error
}

func (m *maskedReleases) Diagnose(_ context.Context, _ *support.Report, _ *checkpoint.Record, releases []driver.Attempt, whyUnmasked error) error {
	m.whyUnmasked = whyUnmasked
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
	harness.Must(t, masked.whyUnmasked)

	for want, files := range map[string]map[string]string{
		"v1.0 cannot be read":   {"v1.1/apply/1.sh": "new"},
		"other steps or values": {"v1.0/apply/1.sh": "other", "v1.1/apply/1.sh": "new"},
	} {
		engine = p.runner(loadTree(t, files), ttl, 0)
		engine.Drivers = masked
		_, err = engine.Report(t.Context(), false, nil)
		harness.Must(t, err)
		harness.Contains(t, fmt.Sprint(masked.whyUnmasked), want)
	}
}
