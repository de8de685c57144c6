package report

import (
	"cmp"
	"maps"
	"slices"

	"github.com/step-upgrade/step/internal/fleet"
	"github.com/step-upgrade/step/internal/plan"
	"github.com/step-upgrade/step/internal/prose"
	"github.com/step-upgrade/step/internal/version"
)

// Fleet is where a fleet's clusters stand.
type Fleet struct {
	To       version.Version `json:"target"`
	Revision string          `json:"targetRevision,omitempty"`
	Clusters []FleetCluster  `json:"clusters"`
	// Waits says what keeps clusters from starting.
	Waits string `json:"waits,omitempty"`
	// Logs is the folder that has the clusters' logs.
	Logs    string   `json:"logs,omitempty"`
	Message string   `json:"message,omitempty"`
	Error   *Problem `json:"error,omitempty"`
}

// FleetCluster is one of them.
type FleetCluster struct {
	Context         string           `json:"context"`
	Wave            string           `json:"wave"`
	State           fleet.State      `json:"state"`
	Applied         *version.Version `json:"applied"`
	AppliedRevision string           `json:"appliedRevision,omitempty"`
	Detail          string           `json:"detail,omitempty"`
	Details         []string         `json:"details,omitempty"`
	Commands        []string         `json:"commands,omitempty"`
	Warnings        []string         `json:"warnings,omitempty"`
	// ToRun is set in a plan.
	ToRun *int   `json:"stepsToRun,omitempty"`
	Log   string `json:"log,omitempty"`
	// Edits is the folder that has what its scripts wrote into their copy of the workspace.
	Edits string `json:"edits,omitempty"`

	// status is nil if its record was not read.
	status *Status
}

// NewFleetCluster describes one.
func NewFleetCluster(c fleet.Cluster, shell Shell) FleetCluster {
	row := FleetCluster{Context: c.Context, Wave: c.Wave, State: c.State, Detail: c.Why}
	if c.Record == nil {
		return row
	}
	row.status = NewStatus(c.Situation, shell)
	row.Applied = row.status.Applied
	row.AppliedRevision = row.status.AppliedRevision
	// The record of a cluster that has only just started still tells of the run before.
	if c.Why == "" && (c.State != fleet.Running || c.Locked()) {
		row.Detail = Row{Status: row.status}.detail()
	}
	if c.State == fleet.RolledBack {
		row.Detail = cmp.Or(row.Detail, "it was rolled back from the target, as its history shows")
	}
	if row.status.Next != nil && (c.State == fleet.Failed || c.State == fleet.Held) {
		row.Commands = []string{*row.status.Next}
	}
	return row
}

// Plan adds what an upgrade would do, and what would hold it.
func (c *FleetCluster) Plan(toRun int, hold string) {
	c.ToRun = &toRun
	c.Commands = nil
	c.Detail = joinNonEmpty("; ", c.Detail, "would run "+Count(toRun, "step"), hold)
}

// Records is the fleet as the results of a CI system take it.
func (v *Fleet) Records() (rows Overview) {
	for _, c := range v.Clusters {
		rows = append(rows, Row{Context: c.Context, Status: c.status})
	}
	return rows
}

func fleetRows(clusters []FleetCluster) [][]string {
	rows := [][]string{{"WAVE", "CONTEXT", "STATE", "APPLIED", "DETAIL"}}
	for _, c := range clusters {
		rows = append(rows, []string{c.Wave, c.Context, string(c.State), versionCell(c.Applied, c.AppliedRevision), c.Detail})
	}
	return rows
}

func (v *Fleet) tally() string {
	counts := map[fleet.State]int{}
	for _, c := range v.Clusters {
		counts[c.State]++
	}
	return tally(fleet.States(), counts)
}

// Print implements [View].
func (v *Fleet) Print(p Printer) {
	if len(v.Clusters) > 0 {
		p.table("", 2, fleetRows(v.Clusters))
		p.Linef("")
		p.Linef("%s", v.tally())
	}
	for _, c := range v.Clusters {
		c.printMore(p)
	}
	v.printWarnings(p)
	if v.Logs != "" {
		p.Linef("Logs: %s", v.Logs)
	}
	if v.Message != "" {
		p.Linef("%s", v.Message)
	}
}

func (c FleetCluster) printMore(p Printer) {
	var facts []plan.Fact
	add := func(label string, texts ...string) {
		for _, text := range texts {
			if text != "" {
				facts = append(facts, plan.Fact{Label: label, Text: text})
			}
		}
	}
	add("why", c.Details...)
	if c.State != fleet.Done {
		add("log", c.Log)
	}
	add("wrote", c.Edits)
	add("next", c.Commands...)
	if facts != nil {
		p.Linef("%s:", c.Context)
		p.facts(facts)
	}
}

// printWarnings has each only once, as many clusters may have the same.
func (v *Fleet) printWarnings(p Printer) {
	const shown = 3
	contexts := map[string][]string{}
	for _, c := range v.Clusters {
		for _, warning := range c.Warnings {
			contexts[warning] = append(contexts[warning], c.Context)
		}
	}
	for _, warning := range slices.Sorted(maps.Keys(contexts)) {
		p.Linef("Warning for %s: %s.", prose.List(contexts[warning], shown), warning)
	}
}
