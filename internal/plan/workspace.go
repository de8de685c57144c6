package plan

import (
	"fmt"
	"maps"
	"slices"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/steps"
	"github.com/step-upgrade/step/internal/version"
)

// unprepared lists the files that prepare edited and that are back as they were before.
func unprepared(u *checkpoint.Upgrade, w steps.Workspace) []string {
	if u.Prepared == nil || w.Files == nil {
		return nil
	}
	var names []string
	for _, name := range slices.Sorted(maps.Keys(u.Config)) {
		if edit := u.Config[name]; w.Files[name] != edit.After && slices.Contains(edit.Before, w.Files[name]) {
			names = append(names, name)
		}
	}
	return names
}

func (p *planner) checkWorkspace() error {
	u := p.Upgrade
	if p.Mode.preparesFromTheStart() || u.Prepared == nil || p.Workspace.Files == nil {
		return nil
	}
	if names := unprepared(u, p.Workspace); len(names) > 0 {
		return lacksEdits(u, names, Advise("Bring those edits here, or prepare again and resume", p.then(Upgrade)))
	}
	for _, name := range slices.Sorted(maps.Keys(u.Config)) {
		if p.Workspace.Files[name] != u.Config[name].After {
			p.warnf("%s has been edited since prepare", name)
		}
	}
	return nil
}

func lacksEdits(u *checkpoint.Upgrade, names []string, forward Offer) *Refusal {
	refusal := &Refusal{
		Cause:    Unprepared,
		Headline: "this workspace lacks the edits that prepare made",
		Evidence: []Fact{{Label: "prepared", Text: u.Prepared.By.Phrase(), At: u.Prepared.At}},
		Offers:   []Offer{forward},
	}
	for _, name := range names {
		refusal.Evidence = append(refusal.Evidence, Fact{Label: "unedited", Text: name})
	}
	return refusal
}

// CheckReplay refuses a workspace that still lacks the earlier prepare's edits after a replay
// that left steps out, as it does those that are "once" or were done by hand.
func (p *Plan) CheckReplay(r *checkpoint.Record, earlier *checkpoint.Upgrade, after steps.Workspace) error {
	if p.Mode != Replay {
		return nil
	}
	var redo []Command
	for _, item := range p.Items {
		if item.Fate == Keep && item.Step.ID.Stage() == steps.Prepare {
			redo = append(redo, resolving(item.Step.ID, Redo, "this workspace needs its edits"))
		}
	}
	if names := unprepared(earlier, after); len(names) > 0 && len(redo) > 0 {
		return lacksEdits(earlier, names, Advise("Bring those edits here, or run the steps that are not repeated unasked", append(redo, p.Request.followUp(r, Upgrade, p.Request.To))...))
	}
	return nil
}

func (p *planner) checkConfigVersion() error {
	w := p.Workspace
	switch {
	case w.VersionFile == "":
		return nil
	case w.Version.IsZero():
		p.warnf("%s has %.60q, which is no version, so it is not checked against the target", w.VersionFile, w.VersionText)
		return nil
	case !Has[EndPrepare](&p.Plan) && p.Request.Verb != Prepare:
		return p.CheckConfigVersion(p.Record, w)
	}
	allowed := []version.Release{p.Request.To.Version.Release()}
	if p.Record.Applied != nil {
		allowed = append(allowed, p.Record.Applied.Version.Release())
	}
	if slices.Contains(allowed, w.Version.Release()) {
		return nil
	}
	return &Refusal{
		Cause:    ConfigVersion,
		Headline: "the configuration is at neither the applied nor the target release",
		Evidence: append(Standing(p.Record), configFacts(w, p.Request.To)...),
		Offers:   []Offer{Advise("Check out this cluster's configuration, then", p.then(Upgrade))},
	}
}

// CheckConfigVersion refuses to go beyond prepare with a configuration for another release.
func (p *Plan) CheckConfigVersion(r *checkpoint.Record, w steps.Workspace) error {
	to := p.Request.To
	if w.Version.IsZero() || w.Version.Release() == to.Version.Release() {
		return nil
	}
	return &Refusal{
		Cause:    ConfigVersion,
		Headline: "the configuration is not at the target release",
		Evidence: configFacts(w, to),
		Offers:   []Offer{Advise(fmt.Sprintf("Bring it to %s, by hand or with a prepare step, then", to.Version.Release()), p.Request.followUp(r, Upgrade, to))},
	}
}

func configFacts(w steps.Workspace, to version.Target) []Fact {
	return []Fact{{Label: "target", Text: to.String()}, {Label: "config", Text: fmt.Sprintf("%s, in %s", w.Version, w.VersionFile)}}
}
