package plan

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/steps"
	"github.com/step-upgrade/step/internal/version"
)

// World is what lies around a component.
type World struct {
	Peers      []*checkpoint.Record // may include the component's own record
	Kubernetes version.Version      // zero when there is no cluster to ask
}

// Blocker is a component that must move before an upgrade may start.
type Blocker struct {
	Component steps.Component `json:"component"`
	Has       string          `json:"has"`
	Needs     string          `json:"needs"`

	// untilApplied is set when the component's being prepared is not enough.
	untilApplied bool
}

// Hold is an upgrade that waits: for other components, for an approval, or for its window.
type Hold struct {
	Name steps.Component
	To   version.Target
	// RollsBack is set if it is a rollback, which only other components hold.
	RollsBack bool
	Blockers  []Blocker
	// Cycle lists components that each wait for the next, from this one back to it. No wait ends that.
	Cycle    []steps.Component
	Approval *Approval
	// Until is when the window opens, which is Left from now by the API server's clock.
	Until time.Time
	Left  time.Duration
}

// Opening is Until as people read it.
func (h *Hold) Opening() string { return h.Until.Format("Mon 2006-01-02 15:04 -07:00") }

// Title names what is held, in a sentence.
func (h *Hold) Title() string {
	if h.RollsBack {
		return "the rollback to " + h.To.String()
	}
	return "the upgrade to " + h.To.String()
}

// Kind is one word for what the upgrade waits for.
func (h *Hold) Kind() string {
	switch {
	case h.Approval != nil:
		return "approval"
	case !h.Until.IsZero():
		return "window"
	}
	return "components"
}

func (h *Hold) Error() string {
	switch {
	case h.Approval != nil:
		return fmt.Sprintf("the upgrade to %s is held for the approval of %s: %s", h.To, h.Approval.Step, h.Approval.Text)
	case !h.Until.IsZero():
		return fmt.Sprintf("the upgrade to %s is held until its window opens, on %s", h.To, h.Opening())
	}
	var parts []string
	for _, b := range h.Blockers {
		parts = append(parts, fmt.Sprintf("%s %s", b.Component, b.Needs))
	}
	return fmt.Sprintf("%s is held: %s", h.Title(), strings.Join(parts, "; "))
}

// Judge decides whether an upgrade of the named component may leave prepare. If it may,
// Judge returns the peers' upgrades that it relies on to be finished.
func Judge(self *checkpoint.Record, u *checkpoint.Upgrade, world World) ([]checkpoint.UpgradeID, *Hold) {
	blockers, relies := blockersOf(self, u, world)
	if len(blockers) == 0 {
		return relies, nil
	}
	planned := self.Clone()
	planned.Open(u, nil, checkpoint.Stamp{})
	others := slices.DeleteFunc(slices.Clone(world.Peers), func(r *checkpoint.Record) bool { return r.Name == self.Name })
	world.Peers = slices.Concat(others, []*checkpoint.Record{planned})
	return nil, &Hold{
		Name:      self.Name,
		To:        u.To,
		RollsBack: u.RollsBack(),
		Blockers:  blockers,
		Cycle:     cycle([]steps.Component{self.Name}, world, map[steps.Component]bool{}),
	}
}

func (w World) peer(name steps.Component) *checkpoint.Record {
	if i := slices.IndexFunc(w.Peers, func(r *checkpoint.Record) bool { return r.Name == name }); i >= 0 {
		return w.Peers[i]
	}
	return nil
}

func published(r *checkpoint.Record) bool {
	return r.Upgrade != nil && r.Upgrade.Gate != checkpoint.GateUnpublished
}

// mayHaveStarted reports whether a component may already be running its target.
func mayHaveStarted(r *checkpoint.Record) bool {
	u := r.Upgrade
	return u != nil && (u.Started || u.Gate == checkpoint.GateClaimed || u.Gate == checkpoint.GatePassed)
}

func blockersOf(self *checkpoint.Record, u *checkpoint.Upgrade, world World) (blockers []Blocker, relies []checkpoint.UpgradeID) {
	for _, name := range slices.Sorted(maps.Keys(u.Terms.Requires)) {
		if has, met := meets(name, u.Terms.Requires[name], world); !met {
			blockers = append(blockers, Blocker{Component: name, Has: has, Needs: "must reach " + u.Terms.Requires[name].String(), untilApplied: true})
		}
	}
	// Once it has run a step, its contract has been judged and cannot change. A fix must not wait for that again.
	underWay := u.Underway()
	for _, peer := range world.Peers {
		if peer.Name == self.Name {
			continue
		}
		if b, broken := breaksRequirement(self, u.To.Version, peer); broken {
			blockers = append(blockers, b)
		}
		b, agreed := contractWith(u.Terms, peer)
		switch {
		case underWay:
		case !agreed:
			blockers = append(blockers, b)
		case peer.Applied != nil && !u.Terms.Agrees(peer.Applied.Terms):
			relies = append(relies, peer.Upgrade.ID)
		}
	}
	return blockers, relies
}

// meets judges one of the upgrade's own requirements.
func meets(name steps.Component, want version.Range, world World) (has string, met bool) {
	if name == steps.Kubernetes {
		if world.Kubernetes.IsZero() {
			return "has no cluster to ask; name one with --kubeconfig or --context", false
		}
		return "is at " + world.Kubernetes.String(), want.Contains(world.Kubernetes)
	}
	switch peer := world.peer(name); {
	case peer == nil || peer.Phase() == checkpoint.Unknown:
		return "has no record", false
	case peer.Applied == nil:
		return "is not installed yet", false
	case mayHaveStarted(peer) && !want.Contains(peer.Upgrade.To.Version):
		return "is on its way to " + peer.Upgrade.To.Version.String(), false
	default:
		return "is at " + peer.Applied.Version.String(), want.Contains(peer.Applied.Version)
	}
}

// breaksRequirement judges what a peer requires of this component.
func breaksRequirement(self *checkpoint.Record, to version.Version, peer *checkpoint.Record) (Blocker, bool) {
	breaks := func(terms steps.Terms) bool {
		want, given := terms.Requires[self.Name]
		// A move toward a range that is not met yet breaks nothing, and may be the only way there.
		approaching := want.Ahead(to) && (self.Applied == nil || !want.Contains(self.Applied.Version))
		return given && !want.Contains(to) && !approaching
	}
	b := Blocker{Component: peer.Name, Needs: fmt.Sprintf("must reach a release that allows %s %s", self.Name, to), untilApplied: true}
	switch {
	case peer.Applied != nil && breaks(peer.Applied.Terms):
		b.Has = fmt.Sprintf("is at %s, which requires %s %s", peer.Applied.Version, self.Name, peer.Applied.Terms.Requires[self.Name])
	case mayHaveStarted(peer) && breaks(peer.Upgrade.Terms):
		b.Has = fmt.Sprintf("is on its way to %s, which requires %s %s", peer.Upgrade.To.Version, self.Name, peer.Upgrade.Terms.Requires[self.Name])
	}
	return b, b.Has != ""
}

// contractWith judges a contract against a peer's prepared target, or else its applied release.
// A peer that is aborting may end at either.
func contractWith(terms steps.Terms, peer *checkpoint.Record) (Blocker, bool) {
	b := Blocker{Component: peer.Name, Needs: fmt.Sprintf("must prepare a release that speaks or accepts %s", terms.Contract)}
	switch {
	case published(peer) && !terms.Agrees(peer.Upgrade.Terms):
		b.Has = fmt.Sprintf("has prepared %s, which speaks %s", peer.Upgrade.To.Version, peer.Upgrade.Terms.Contract)
	case published(peer) && !peer.Upgrade.Aborting:
	case peer.Applied != nil && !terms.Agrees(peer.Applied.Terms):
		b.Has = fmt.Sprintf("is at %s, which speaks %s", peer.Applied.Version, peer.Applied.Terms.Contract)
		if published(peer) {
			b.Has += ", and has begun to abort its upgrade"
			b.Needs = "must resume that upgrade"
		}
	}
	return b, b.Has == ""
}

// cycle follows who waits for whom to finish, and returns a path that leads back to its start.
func cycle(path []steps.Component, world World, visited map[steps.Component]bool) []steps.Component {
	r := world.peer(path[len(path)-1])
	if r == nil || r.Upgrade == nil || r.Upgrade.Gate == checkpoint.GatePassed || visited[r.Name] {
		return nil
	}
	visited[r.Name] = true
	blockers, _ := blockersOf(r, r.Upgrade, world)
	for _, b := range blockers {
		next := append(slices.Clone(path), b.Component)
		if !b.untilApplied {
			continue
		}
		if b.Component == path[0] {
			return next
		}
		if found := cycle(next, world, visited); found != nil {
			return found
		}
	}
	return nil
}

// CheckReliance refuses to abort an upgrade that a peer has started in reliance on.
func CheckReliance(self *checkpoint.Record, peers []*checkpoint.Record) error {
	var evidence []Fact
	for _, peer := range peers {
		switch {
		case peer.Upgrade != nil && slices.Contains(peer.Upgrade.ReliesOn, self.Upgrade.ID):
			evidence = append(evidence, Fact{Label: string(peer.Name), Text: "has started its upgrade to " + peer.Upgrade.To.String()})
		case peer.Applied != nil && slices.Contains(peer.Applied.ReliesOn, self.Upgrade.ID):
			evidence = append(evidence, Fact{Label: string(peer.Name), Text: "has applied " + peer.Applied.String()})
		}
	}
	if evidence == nil {
		return nil
	}
	return &Refusal{
		Cause:    ReliedOn,
		Headline: fmt.Sprintf("other components rely on %s reaching %s", self.Name, self.Upgrade.To),
		Evidence: evidence,
		Offers:   Next(self, Request{}),
	}
}

// adoptTerms takes the release's terms into the upgrade. A published contract stays as it
// is, since a peer may have started on it; anything else that changes is judged again.
func (p *planner) adoptTerms() error {
	u := p.Upgrade
	terms := p.Release.Terms
	if u.Gate != checkpoint.GateUnpublished && (terms.Contract != u.Terms.Contract || !slices.Equal(terms.Accepts, u.Terms.Accepts)) {
		refusal := unfinished(p.Record, p.Request)
		refusal.Cause = Drift
		refusal.Headline = fmt.Sprintf("the contracts in %s are not those that prepare published", p.Release.Dir)
		text := fmt.Sprintf("contract: %s, accepts: %v", u.Terms.Contract, u.Terms.Accepts)
		refusal.Evidence = append(refusal.Evidence, Fact{Label: "published", Text: text})
		refusal.Offers[0].Advice = "Put those back in release.yaml and finish; a later patch may change them"
		return refusal
	}
	u.AdoptTerms(terms)
	return nil
}

// CheckStillOpen refuses to go on, after a wait, with an upgrade that someone closed meanwhile without applying it.
// Another runner may have applied it, and gone further. awaited is nil if there was no wait.
func CheckStillOpen(r *checkpoint.Record, awaited *checkpoint.Upgrade) error {
	switch open := cmp.Or(r.Upgrade, r.AppliedUpgrade()); {
	case awaited == nil || (open != nil && open.ID == awaited.ID):
		return nil
	case awaited.RollsBack():
		if r.Applied.RolledBack != nil && r.Applied.RolledBack.By == awaited.ID {
			return nil
		}
	case r.Applied != nil && (r.Applied.Is(awaited.To) || r.Applied.Version.Compare(awaited.To.Version) > 0):
		return nil
	}
	return &Refusal{
		Cause:    NotOpen,
		Headline: "the " + awaited.Noun() + " was closed while this run waited",
		Evidence: Standing(r),
		Offers:   []Offer{Advise("See who closed it, and why", Words{"history"})},
	}
}
