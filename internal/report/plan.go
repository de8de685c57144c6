package report

import (
	"fmt"
	"slices"
	"strings"

	"github.com/step-upgrade/step/internal/change"
	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/inventory"
	"github.com/step-upgrade/step/internal/plan"
	"github.com/step-upgrade/step/internal/steps"
	"github.com/step-upgrade/step/internal/version"
)

// Plan is what a run would do.
type Plan struct {
	Name     steps.Component  `json:"name"`
	Phase    checkpoint.Phase `json:"phase"`
	Applied  *version.Version `json:"applied"`
	Target   version.Version  `json:"target"`
	Revision string           `json:"targetRevision,omitempty"`
	Build    string           `json:"targetBuild,omitempty"`
	Steps    []PlannedStep    `json:"steps"`
	Dropped  []DroppedObject  `json:"dropped,omitempty"`
	// WayBack says whether an upgrade can be rolled back. Rollback and Migrations are set in the plan of a rollback.
	WayBack    *WayBack    `json:"wayBack,omitempty"`
	Rollback   *Rollback   `json:"rollback,omitempty"`
	Migrations []Migration `json:"migrations,omitempty"`
	// Ahead are the later hops of a route.
	Ahead    []*Plan  `json:"ahead,omitempty"`
	Next     *string  `json:"next"`
	Warnings []string `json:"warnings,omitempty"`
	Error    *Problem `json:"error,omitempty"`

	plan *plan.Plan
}

// PlannedStep is one step of a plan.
type PlannedStep struct {
	ID     steps.ID   `json:"id"`
	Kind   steps.Kind `json:"kind"`
	Action plan.Fate  `json:"action"`
	Why    string     `json:"why,omitempty"`
	// Changes are its preview, if one was asked for, and Diff is the same as text.
	Changes []change.Change `json:"changes,omitempty"`
	Diff    string          `json:"diff,omitempty"`
}

// WayBack says whether an upgrade can be rolled back without a person's word.
type WayBack struct {
	To       version.Version `json:"to"`
	Possible bool            `json:"possible"`
	// Ends is the first migration that stands in the way, if any.
	Ends steps.ID `json:"ends,omitempty"`
	Text string   `json:"text"`
}

// Migration is what a rollback does about one.
type Migration struct {
	ID     steps.ID     `json:"id"`
	Answer steps.Answer `json:"action"`
	Why    string       `json:"why"`
}

// DroppedObject is an object that the target no longer has.
type DroppedObject struct {
	Kind      string   `json:"kind"`
	Namespace string   `json:"namespace,omitempty"`
	Name      string   `json:"name"`
	Step      steps.ID `json:"step"`
	Action    DropFate `json:"action"`
	Why       string   `json:"why,omitempty"`
}

// DropFate is what becomes of such an object.
type DropFate string

// The fates.
const (
	DropDelete DropFate = "delete"
	DropKeep   DropFate = "keep"
)

// AddDropped adds the objects that the target no longer has.
func (v *Plan) AddDropped(drops []*inventory.Drop) {
	for _, d := range drops {
		fate := DropKeep
		if d.Delete {
			fate = DropDelete
		}
		v.Dropped = append(v.Dropped, DroppedObject{
			Kind:      d.Object.Kind,
			Namespace: d.Object.Namespace,
			Name:      d.Object.Name,
			Step:      d.Step,
			Action:    fate,
			Why:       d.Why,
		})
	}
}

// NewPlan describes a plan.
func NewPlan(r *checkpoint.Record, p *plan.Plan, previews map[steps.ID][]change.Change, shell Shell) *Plan {
	view := &Plan{
		Name:     r.Name,
		Phase:    r.Phase(),
		Target:   p.Request.To.Version,
		Revision: p.Request.To.Revision,
		Build:    p.Request.To.Build,
		Steps:    []PlannedStep{},
		Warnings: slices.Concat(p.Warnings, p.Caveats),
		plan:     p,
	}
	if r.Applied != nil {
		view.Applied = &r.Applied.Version
	}
	if r.Lock != nil {
		view.Warnings = append(view.Warnings, fmt.Sprintf("%s holds the lock, so this plan may not last", r.Lock.Holder))
	}
	if !p.Idle() {
		view.Next = new(shell.Line(p.Command()))
	}
	view.Rollback = rollbackOf(p.Upgrade)
	if back := p.Return; back != nil {
		view.WayBack = &WayBack{To: back.To.Version, Possible: back.Ends == "", Ends: back.Ends, Text: back.String()}
	}
	for _, v := range p.Verdicts {
		if v.Answer != steps.Paired && v.Answer != steps.Needless {
			view.Migrations = append(view.Migrations, Migration{ID: v.ID, Answer: v.Answer, Why: v.Why})
		}
	}
	for _, item := range p.Items {
		changes := previews[item.Step.ID]
		view.Steps = append(view.Steps, PlannedStep{
			ID:      item.Step.ID,
			Kind:    item.Step.Kind,
			Action:  item.Fate,
			Why:     item.Why,
			Changes: changes,
			Diff:    previewText(changes),
		})
	}
	last := p
	for _, ahead := range p.Ahead {
		r = plan.AsIfApplied(r, last)
		hop := NewPlan(r, ahead, nil, shell)
		hop.Next = nil
		hop.Warnings = ahead.Warnings
		view.Ahead = append(view.Ahead, hop)
		last = ahead
	}
	return view
}

// Print implements [View].
func (v *Plan) Print(p Printer) {
	if v.plan.Upgrade == nil {
		p.Linef("%s: %s is already applied. Nothing to do.", v.Name, v.plan.Request.To)
	} else {
		p.Linef("%s: %s", v.Name, move(v.plan.Upgrade))
		v.printSteps(p)
	}
	for _, warning := range v.Warnings {
		p.Linef("Note: %s.", warning)
	}
	for _, hop := range v.Ahead {
		p.Linef("")
		hop.Print(p)
	}
	if v.Next != nil && v.Error == nil {
		p.Linef("Run with: %s", *v.Next)
	}
}

func (v *Plan) printSteps(p Printer) {
	rows := [][]string{{"STEP", "ACTION", "WHY"}}
	counts := map[plan.Fate]int{}
	for _, s := range v.Steps {
		rows = append(rows, []string{string(s.ID), string(s.Action), s.Why})
		counts[s.Action]++
	}
	p.Linef("")
	p.table("", 2, rows)
	if len(v.Migrations) > 0 {
		rows = [][]string{{"MIGRATION", "ACTION", "WHY"}}
		for _, m := range v.Migrations {
			rows = append(rows, []string{string(m.ID), string(m.Answer), m.Why})
		}
		p.Linef("")
		p.table("", 2, rows)
	}
	if len(v.Dropped) > 0 {
		rows = [][]string{{"NO LONGER IN THE MANIFESTS", "ACTION", "WHY"}}
		for _, d := range v.Dropped {
			rows = append(rows, []string{change.Object{Kind: d.Kind, Namespace: d.Namespace, Name: d.Name}.String(), string(d.Action), d.Why})
		}
		p.Linef("")
		p.table("", 2, rows)
	}
	for _, s := range v.Steps {
		if s.Diff == "" {
			continue
		}
		p.Linef("")
		p.Linef("%s:", s.ID)
		for line := range strings.Lines(s.Diff) {
			p.Linef("  %s", strings.TrimSuffix(line, "\n"))
		}
	}
	p.Linef("")
	p.Linef("%d to run, %d to skip, %d done", counts[plan.Run], counts[plan.Skip], counts[plan.Keep])
	if v.WayBack != nil {
		p.Linef("Rollback: %s.", v.WayBack.Text)
	}
}
