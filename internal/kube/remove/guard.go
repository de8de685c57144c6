// Package remove is the only way in which step deletes objects. A [Guard] decides whether one may go, and only its decisions can be carried out.
package remove

import (
	"cmp"
	"context"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/step-upgrade/step/internal/change"
	"github.com/step-upgrade/step/internal/kube"
)

// Guard decides whether objects may be deleted. It lists each namespace's claims once, so make one for each piece of work.
type Guard struct {
	session *kube.Session
	mu      sync.Mutex
	owners  map[string]claimOwners // by namespace
}

// NewGuard makes a guard. It sends nothing.
func NewGuard(s *kube.Session) *Guard {
	return &Guard{session: s, owners: map[string]claimOwners{}}
}

// Decision is whether one object may go, and how.
type Decision struct {
	kube.Live
	Keep Keep
	// Why, if set, tells the log why it goes.
	Why string

	cause       Cause
	claimRisk   string
	propagation metav1.DeletionPropagation // empty unless it may go
}

// Deletes reports whether the object may go.
func (d Decision) Deletes() bool { return d.propagation != "" }

// Change describes the decision.
func (d Decision) Change() change.Change {
	c := change.Change{Object: d.Ref(), Verb: change.Deleted, Reason: d.Why}
	switch {
	case !d.Deletes():
		c.Verb = change.Kept
		c.Reason = d.Keep.Why
	case d.propagation == metav1.DeletePropagationOrphan:
		c.Verb = change.Orphaned
	case d.cause == OldVersion:
		c.Verb = change.Pruned
	}
	return c
}

// Decide asks each reason to keep an object. Whatever may go takes no claim with it, unless an action names the claim or its namespace.
func (g *Guard) Decide(ctx context.Context, o Candidate) Decision {
	d := Decision{Live: o.Live, cause: o.Cause, Keep: WhyKeep(o, g.session.Component)}
	mayCascade := o.Propagation != metav1.DeletePropagationOrphan && !kube.Protected(o.Resource.GroupKind())
	if d.Keep.Why == "" && mayCascade {
		found := g.claimRisk(ctx, o.Live)
		d.claimRisk = found.how
		// A chart does not come back to what it has kept, so a mere doubt must not keep an object for good.
		if !found.unseen || o.Cause != LeftChart {
			o.ClaimRisk = found.how
			d.Keep = WhyKeep(o, g.session.Component)
		}
	}
	switch {
	case d.Keep.Why != "":
	case d.claimRisk != "":
		d.propagation = metav1.DeletePropagationOrphan
	default:
		d.propagation = cmp.Or(o.Propagation, metav1.DeletePropagationBackground)
	}
	return d
}
