package plan

import (
	"slices"
	"strings"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/steps"
)

// lostStep is a step that the record knows, under a name that the tree no longer has.
type lostStep struct {
	id     steps.ID
	digest steps.Digest
}

// followRenames takes a new step with the content of a lost one for that same step.
func (p *planner) followRenames(seen map[steps.ID]checkpoint.AppliedStep) {
	u := p.Upgrade
	var lost []lostStep
	lose := func(id steps.ID, digest steps.Digest) {
		if _, present := p.Release.Step(id); !present && digest != "" {
			lost = append(lost, lostStep{id, digest})
		}
	}
	tracked := map[steps.ID]bool{}
	for _, s := range u.Steps {
		tracked[s.ID], tracked[s.FirstID] = true, true
		lose(s.ID, s.KnownDigest())
	}
	for _, s := range p.Record.SeenMigrations(u.To.Version) {
		if !tracked[s.ID] {
			lose(s.ID, s.Digest)
		}
	}
	// Among steps of equal content, one that was only renumbered goes first.
	for _, sameWords := range []bool{true, false} {
		for _, step := range p.Release.Steps {
			if _, known := seen[step.ID]; len(lost) == 0 || u.Step(step.ID) != nil || (known && !tracked[step.ID]) {
				continue
			}
			i := slices.IndexFunc(lost, func(old lostStep) bool {
				return old.digest == step.Digest && old.id.Stage() == step.ID.Stage() && (!sameWords || unnumbered(old.id) == unnumbered(step.ID))
			})
			if i >= 0 {
				u.Rename(lost[i].id, step.ID)
				p.Events = append(p.Events, checkpoint.Event{Kind: checkpoint.EventRenamed, Step: step.ID, Detail: "was " + string(lost[i].id)})
				p.warnf("%s has the content of %s, which is gone, so it counts as that step", step.ID, lost[i].id)
				lost = slices.Delete(lost, i, i+1)
			}
		}
	}
}

func unnumbered(id steps.ID) string { return strings.TrimLeft(id.Name(), "0123456789") }
