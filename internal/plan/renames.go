package plan

import (
	"fmt"
	"slices"
	"strings"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/steps"
)

// lostStep is a step that the record knows, under a name that the tree no longer has.
type lostStep struct {
	id     steps.ID
	digest steps.Digest
	own    steps.Digest
}

func (l lostStep) is(step steps.Step) bool {
	return l.id.Stage() == step.ID.Stage() && (l.digest == step.Digest || (l.own != "" && l.own == step.OwnDigest()))
}

// followRenames takes a new step with the content of a lost one for that same step.
func (p *planner) followRenames(seen map[steps.ID]checkpoint.AppliedStep) {
	u := p.Upgrade
	var lost []lostStep
	lose := func(id steps.ID, digest, own steps.Digest) {
		if _, present := p.Release.Step(id); !present && digest != "" {
			lost = append(lost, lostStep{id, digest, own})
		}
	}
	tracked := map[steps.ID]bool{}
	for _, s := range u.Steps {
		tracked[s.ID] = true
		tracked[s.FirstID] = true
		lose(s.ID, s.KnownDigest(), s.Own)
	}
	for _, s := range p.Record.SeenMigrations(u.To.Version) {
		if !tracked[s.ID] {
			lose(s.ID, s.Digest, s.Own)
		}
	}
	// Among steps of equal content, one that was only renumbered goes first.
	for _, sameWords := range []bool{true, false} {
		for _, step := range p.Release.Steps {
			_, known := seen[step.ID]
			if len(lost) == 0 || u.Step(step.ID) != nil || (known && !tracked[step.ID]) {
				continue
			}
			i := slices.IndexFunc(lost, func(old lostStep) bool {
				return old.is(step) && (!sameWords || unnumbered(old.id) == unnumbered(step.ID))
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

// refuseShifted stops a migration that has run from running again under a new name, while its old name is given to other content.
func (p *planner) refuseShifted(seen map[steps.ID]checkpoint.AppliedStep) error {
	displaced := map[steps.Digest]steps.ID{}
	for id, earlier := range seen {
		if now, present := p.Release.Step(id); present && now.Digest != earlier.Digest {
			displaced[earlier.Digest] = id
		}
	}
	var facts []Fact
	for _, step := range p.Steps(Run) {
		onceInARelease := isMigration(step.ID) && !step.Options.EveryUpgrade && step.Options.Undoes == ""
		if old, shifted := displaced[step.Digest]; shifted && onceInARelease && !p.Upgrade.Step(step.ID).Asked {
			facts = append(facts, Fact{Label: "moved", Text: fmt.Sprintf("%s has the content that %s had in %s", step.ID, old, p.Upgrade.From)})
		}
	}
	if facts == nil {
		return nil
	}
	return &Refusal{
		Cause:    Drift,
		Headline: "migrations have taken each other's names, so one would run twice and another not at all",
		Evidence: facts,
		Offers:   []Offer{Advise("Give each its old name back, and give a new migration a name that no other has had")},
	}
}
