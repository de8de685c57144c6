package plan

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/steps"
	"github.com/step-upgrade/step/internal/version"
)

// edit is one of prepare's edits, with the content that its file has now.
type edit struct {
	checkpoint.Edit
	name string
	now  steps.Digest
}

// edits lists what a complete prepare did to the workspace, whether the settings declare the files or it was seen to edit them.
func (c Checkout) edits(u *checkpoint.Upgrade, w steps.Workspace) []edit {
	if u.Prepared == nil {
		return nil
	}
	var list []edit
	for name, recorded := range u.Config {
		if w.Files != nil {
			list = append(list, edit{recorded, name, w.Files[name]})
		}
	}
	for watched, recorded := range u.Edits {
		if now, looked := c.Watched[watched]; looked {
			_, name := watched.Split()
			list = append(list, edit{recorded, name, now})
		}
	}
	slices.SortFunc(list, func(a, b edit) int { return cmp.Compare(a.name, b.name) })
	return slices.CompactFunc(list, func(a, b edit) bool { return a.name == b.name && a.Undone(a.now) == b.Undone(b.now) })
}

// unedited names the files that prepare edited and that are back as they were before.
func (c Checkout) unedited(u *checkpoint.Upgrade, w steps.Workspace) (names []string) {
	for _, e := range c.edits(u, w) {
		if e.Undone(e.now) {
			names = append(names, e.name)
		}
	}
	return names
}

func (c Checkout) recommitted(name string) bool {
	return slices.ContainsFunc(c.Recommitted, func(w checkpoint.Watched) bool {
		_, file := w.Split()
		return file == name
	})
}

func (p *planner) checkWorkspace() error {
	u := p.Upgrade
	if p.Mode.preparesFromTheStart() {
		return nil
	}
	if names := p.Checkout.unedited(u, p.Workspace); len(names) > 0 {
		return lacksEdits(u, names, Advise("Bring those edits here, or prepare again and resume", p.then(Upgrade)))
	}
	var recommitted []string
	for _, e := range p.Checkout.edits(u, p.Workspace) {
		if e.now != e.After && p.Checkout.recommitted(e.name) {
			recommitted = append(recommitted, e.name)
		} else if e.now != e.After {
			p.warnf("%s has been edited since prepare", e.name)
		}
	}
	if recommitted == nil {
		return nil
	}
	refusal := lacksEdits(u, recommitted, Advise("Prepare again and resume", p.then(Upgrade)))
	refusal.Headline = "a later commit has changed files that prepare had edited, and may lack those edits"
	return refusal
}

func lacksEdits(u *checkpoint.Upgrade, names []string, forward Offer) *Refusal {
	refusal := &Refusal{
		Cause:    Unprepared,
		Headline: "this checkout lacks the edits that prepare made",
		Evidence: []Fact{{Label: "prepared", Text: u.Prepared.By.Phrase(), At: u.Prepared.At}},
		Offers:   []Offer{forward},
	}
	for _, name := range names {
		refusal.Evidence = append(refusal.Evidence, Fact{Label: "unedited", Text: name})
	}
	return refusal
}

func (p *planner) checkConfigVersion() error {
	w := p.Workspace
	switch {
	case w.VersionFile == "" || (p.Mode == Continue && p.Request.Verb == Prepare):
		return nil
	case w.Target.Version.IsZero():
		p.warnf("%s has %.60q, which is no version, so it is not checked against the target", w.VersionFile, w.VersionText)
		return nil
	case !Has[EndPrepare](&p.Plan) && p.Request.Verb != Prepare:
		return p.configAtTarget()
	}
	allowed := []version.Release{p.Request.To.Version.Release()}
	if goal := p.goal(); !goal.Version.IsZero() {
		allowed = append(allowed, goal.Version.Release())
	}
	if p.Record.Applied != nil {
		allowed = append(allowed, p.Record.Applied.Version.Release())
	}
	if slices.Contains(allowed, w.Target.Version.Release()) {
		p.forecastConfigVersion()
		return nil
	}
	return &Refusal{
		Cause:    ConfigVersion,
		Headline: "the configuration is at neither the applied nor the target release",
		Evidence: append(Standing(p.Record), configFacts(w, p.Request.To)...),
		Offers:   []Offer{Advise("Check out this cluster's configuration, then", p.then(Upgrade))},
	}
}

// forecastConfigVersion says what will become of a run that has to find the configuration at the target once it has prepared.
func (p *planner) forecastConfigVersion() {
	refusal := p.configAtTarget()
	switch {
	case refusal == nil || !Has[PassGate](&p.Plan):
	case p.runsIn(steps.Prepare) || p.Tree.Settings.Hooks[steps.HookPrepared] != "":
		p.Caveats = append(p.Caveats, fmt.Sprintf("%s is at %s; unless prepare brings it to %s, the run is refused after prepare",
			p.Workspace.VersionFile, p.Workspace.Target.Version, p.Release.Version))
	default:
		p.LaterRefusal = refusal
	}
}

// configAtTarget refuses to go beyond prepare with a configuration for another release.
func (p *planner) configAtTarget() error {
	w := p.Workspace
	to := p.Request.To
	at := w.Target.Version.Release()
	goal := p.goal().Version
	if w.Target.Version.IsZero() || at == to.Version.Release() || (!goal.IsZero() && at == goal.Release()) {
		return nil
	}
	advice := fmt.Sprintf("Bring it to %s, by hand or with a prepare step, then", to.Version.Release())
	if p.back != nil {
		advice = fmt.Sprintf("Put back the configuration that %s had, then", to)
	}
	return &Refusal{
		Cause:    ConfigVersion,
		Headline: "the configuration is not at the target release",
		Evidence: configFacts(w, to),
		Offers:   []Offer{Advise(advice, p.then(Upgrade))},
	}
}

func configFacts(w steps.Workspace, to version.Target) []Fact {
	return []Fact{{Label: "target", Text: to.String()}, {Label: "config", Text: fmt.Sprintf("%s, in %s", w.Target.Version, w.VersionFile)}}
}
