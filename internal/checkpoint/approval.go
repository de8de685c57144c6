package checkpoint

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"

	"github.com/step-upgrade/step/internal/steps"
)

// Approval is a person's agreement to a step and to all that follows it.
type Approval struct {
	Stamp
	// Covers identifies the target, and the content of those steps.
	Covers steps.Digest `json:"covers"`
	// Charts are the remote charts of those steps, as far as they had been fetched.
	Charts []steps.Digest `json:"charts,omitempty"`
	Extra  Extra          `json:",embed"`
}

// covered leaves the steps' names out, as a step may be renamed.
func (u *Upgrade) covered(from steps.ID) steps.Digest {
	h := sha256.New()
	fmt.Fprintln(h, u.To.Version, u.To.Revision, u.To.Build)
	for _, s := range u.Steps {
		if s.ID.Compare(from) >= 0 && s.SettledBy() != Vanished {
			fmt.Fprintln(h, s.KnownDigest())
		}
	}
	return steps.Digest(hex.EncodeToString(h.Sum(nil)[:16]))
}

// LacksApproval reports a step that has yet to run, and may not until a person has agreed to the upgrade as it is now.
func (u *Upgrade) LacksApproval(s *Step) bool {
	if s.Approve == "" || s.State.Settled() {
		return false
	}
	return s.Approval == nil || s.Approval.Covers != u.covered(s.ID) || !u.hasCharts(s.ID, s.Approval.Charts)
}

// AwaitedApproval is the step whose turn it is, if that lacks its approval. Else it is nil.
func (u *Upgrade) AwaitedApproval() *Step {
	if next := u.Next(); u.Prepared != nil && next != nil && u.LacksApproval(next) {
		return next
	}
	return nil
}

// Approve records a person's agreement.
func (r *Record) Approve(id steps.ID, reason string, stamp Stamp) {
	r.Upgrade.Step(id).Approval = &Approval{Stamp: stamp, Covers: r.Upgrade.covered(id), Charts: r.Upgrade.chartsFrom(id)}
	r.Log(stamp, Event{Kind: EventApproved, Step: id, Reason: reason})
}

// VoidApproval drops an approval that no longer fits, so that taking the change back does not revive it.
func (r *Record) VoidApproval(id steps.ID, stamp Stamp) {
	r.Upgrade.Step(id).Approval = nil
	r.Log(stamp, Event{Kind: EventVoided, Step: id, Detail: "the target, this step or a later one has changed since it was approved"})
}
