package checkpoint

import (
	"reflect"
	"slices"

	"github.com/step-upgrade/step/internal/steps"
)

// Gate is how far an upgrade is through the check against other components.
type Gate string

// Starting and aborting each write their intent, and only then read their peers. Of two
// that race, at least one therefore sees the other.
const (
	// GateUnpublished: prepare has never finished, so peers go by the applied release.
	GateUnpublished Gate = ""
	// GatePublished: peers may rely on the target.
	GatePublished Gate = "published"
	// GateClaimed: about to start, if a second look at the peers still allows it.
	GateClaimed Gate = "claimed"
	// GatePassed: the check is behind it.
	GatePassed Gate = "passed"
)

func (u *Upgrade) publish() {
	if u.Gate == GateUnpublished {
		u.Gate = GatePublished
	}
}

// doubtGate has an upgrade that passed the check go through it again.
func (u *Upgrade) doubtGate() {
	if u.Gate == GatePassed {
		u.Gate = GateClaimed
	}
}

// AdoptTerms takes a release's terms into the upgrade. Requirements that have changed are judged again.
func (u *Upgrade) AdoptTerms(terms steps.Terms) {
	if !reflect.DeepEqual(terms.Requires, u.Terms.Requires) {
		u.doubtGate()
	}
	terms.Extra = u.Terms.Extra
	u.Terms = terms
}

// ClaimGate says that the upgrade is about to start, in reliance on these upgrades of peers.
// It reports whether any of them is new.
func (u *Upgrade) ClaimGate(reliesOn []UpgradeID) (added bool) {
	u.Gate = GateClaimed
	for _, id := range reliesOn {
		if !slices.Contains(u.ReliesOn, id) {
			u.ReliesOn = append(u.ReliesOn, id)
			added = true
		}
	}
	return added
}

// PassGate records that a look at the peers, taken after the claim was stored, allowed the start.
func (u *Upgrade) PassGate() { u.Gate = GatePassed }

// WithdrawClaim frees the peers again. An upgrade that has run a step goes on relying on what it did before the claim.
func (u *Upgrade) WithdrawClaim(reliedOnBefore []UpgradeID) {
	u.Gate = GatePublished
	u.ReliesOn = nil
	if u.Started {
		u.ReliesOn = reliedOnBefore
	}
}
