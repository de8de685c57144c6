package checkpoint

import (
	"fmt"
	"strings"
	"testing"
)

func TestAnApprovalCoversTheChartsThatWereKnown(t *testing.T) {
	r := New("shop")
	r.Upgrade = &Upgrade{Steps: []Step{
		{ID: "apply/10-a.yaml", State: Pending, Approve: "the diff"},
		{ID: "apply/20-b.yaml", State: Pending},
	}}
	first := &r.Upgrade.Steps[0]
	later := &r.Upgrade.Steps[1]
	check := func(when string, lacks, needs bool) {
		t.Helper()
		data, err := Encode(r)
		if err != nil {
			t.Fatal(err)
		}
		if got := r.Upgrade.LacksApproval(first); got != lacks {
			t.Errorf("%s: whether it lacks its approval: got %t", when, got)
		}
		if got := strings.Contains(string(data), `"needs":["charts"]`); got != needs {
			t.Errorf("%s: whether it needs the feature: got %t", when, got)
		}
	}
	r.Approve(first.ID, "read", Stamp{})
	check("as an earlier release leaves it", false, false)
	later.NoteChart("one")
	check("after the first fetch", false, true)
	r.Approve(first.ID, "read", Stamp{})
	later.Reopen()
	check("with the same chart", false, true)
	later.NoteChart("other")
	check("with another", true, true)
	first.Waive(Done, "by hand", nil)
	check("past the approval", false, false)
}

func TestHelmReleasesIncludeThatOfAKilledStep(t *testing.T) {
	var done Step
	done.Helm.Namespace = "shop"
	done.Helm.Release = "db"
	u := &Upgrade{
		Steps: []Step{done, {}},
		Jobs:  []JobSource{{Kind: ChartJobs, Namespace: "shop", Name: "db"}, {Kind: ChartJobs, Namespace: "shop", Name: "web"}},
	}
	if got := fmt.Sprint(u.HelmReleases()); got != "[shop/db shop/web]" {
		t.Errorf("got %s", got)
	}
}
