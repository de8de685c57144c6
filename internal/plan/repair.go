package plan

import (
	"fmt"
	"slices"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/steps"
	"github.com/step-upgrade/step/internal/version"
)

// Resolve returns the checkpoints of a request's steps, once resolved. The release is the open upgrade's, or nil if it is not at hand.
func Resolve(release *steps.Release, r *checkpoint.Record, request ResolveRequest) ([]checkpoint.Step, error) {
	var resolved []checkpoint.Step
	for _, typed := range request.IDs {
		s, err := resolveOne(release, r, request, typed)
		if err != nil {
			return nil, err
		}
		resolved = append(resolved, s)
	}
	slices.SortFunc(resolved, func(a, b checkpoint.Step) int { return a.ID.Compare(b.ID) })
	return slices.CompactFunc(resolved, func(a, b checkpoint.Step) bool { return a.ID == b.ID }), nil
}

func resolveOne(release *steps.Release, r *checkpoint.Record, res ResolveRequest, typed steps.ID) (checkpoint.Step, error) {
	var s checkpoint.Step
	u := r.Upgrade
	switch {
	case u == nil:
		return s, notOpen(r)
	case release == nil && res.Choice == Accept:
		return s, Usagef("--accept needs the tree, with a folder for %s; name it with --dir", u.To.Version.Release())
	case release == nil:
		release = &steps.Release{}
	}
	known := release.IDs()
	for _, other := range u.Steps {
		known = append(known, other.ID)
	}
	id, err := findStep(typed, known)
	if err != nil {
		return s, err
	}
	step, _ := release.Step(id)
	recorded := u.Step(id)
	s = checkpoint.Step{ID: id, State: checkpoint.Pending}
	if recorded != nil {
		s = *recorded
	}

	switch {
	case res.Choice == MarkDone:
		s.Waive(checkpoint.Done, res.Reason, res.Outputs)
		if err := u.CheckRoom(s.ID, s.Outputs); err != nil {
			return s, Usagef("%v", err)
		}
	case res.Choice == MarkSkip:
		if err := checkMayBeSkipped(&s); err != nil {
			return s, err
		}
		s.Waive(checkpoint.Skipped, res.Reason, nil)
	case res.Choice == Redo:
		s.Redo()
	case s.State == checkpoint.Done || recorded == nil || (s.State == checkpoint.Skipped && !s.ByHand):
		s.Accept(step.Digest)
	default:
		return s, Usagef("%s is %s, so there is no change to accept; use --done, --skip or --redo", s.ID, s.State)
	}
	return s, nil
}

// SourceAfterResolve is the upgrade's source once a step is resolved. A step that is newly pending was not listed
// by the recorded source, so a tree from there must not count as having removed it.
func SourceAfterResolve(u *checkpoint.Upgrade, resolved checkpoint.Step, here Checkout) checkpoint.Source {
	switch recorded := u.Step(resolved.ID); {
	case resolved.State != checkpoint.Pending || (recorded != nil && recorded.SettledBy() != checkpoint.Vanished && recorded.Digest != ""):
		return u.Source
	case here.Relation == checkpoint.SameOrLater:
		return here.Source
	}
	return checkpoint.Source{}
}

// CheckAbort decides whether the open upgrade may be closed, as far as its own record goes.
func CheckAbort(r *checkpoint.Record, restored bool) error {
	if !r.Upgrade.Started || restored {
		return nil
	}
	cause := NotRestored
	headline := r.Upgrade.Title() + " has already changed the cluster"
	if ids := r.Upgrade.InEffect(); len(ids) > 0 {
		cause = InEffect
		headline = fmt.Sprintf("%s, and %s is in effect", headline, ids[len(ids)-1])
	}
	back := "to nothing installed"
	offers := Next(r, Request{})
	if r.Applied != nil {
		back = "to " + r.Applied.String()
		offers = append(offers, rollbackOffer(r, r.Applied.Target, "Or go back "+back)...)
	}
	return &Refusal{
		Cause:    cause,
		Headline: headline,
		Evidence: Standing(r),
		Offers: append(offers, Advise("Or, once you have brought the cluster back "+back+" by hand, say how",
			AbortRequest{Restored: true, Reason: SomeRestore})),
	}
}

// CheckJobsEnded refuses to close an upgrade, or to take it back, while one of its Jobs works. That may yet change what was restored.
func CheckJobsEnded(r *checkpoint.Record, u *checkpoint.Upgrade, working []string, again Command) error {
	if len(working) == 0 {
		return nil
	}
	refusal := &Refusal{
		Cause:    JobAtWork,
		Headline: u.Title() + " has Jobs that are still at work, and may yet change what you restore",
		Evidence: Standing(r),
		Offers:   []Offer{Advise("Wait until they have ended, or delete them. Then see that the cluster is restored, and", again)},
	}
	if request, runs := again.(Request); runs && !request.Restored {
		refusal.Headline = u.Title() + " has Jobs that are still at work, and may yet change the data"
		refusal.Offers[0].Advice = "Wait until they have ended, or delete them. Then"
	}
	for _, job := range working {
		refusal.Evidence = append(refusal.Evidence, Fact{Label: "at work", Text: job})
	}
	return refusal
}

// InstalledElsewhere refuses an installation over objects that the component has under another record. Its migrations would never run.
// The namespace of that record is empty if it is not known.
func InstalledElsewhere(r *checkpoint.Record, asked Request, object, namespace string) error {
	refusal := &Refusal{
		Cause:    HasRecord,
		Headline: fmt.Sprintf("%s is already installed, with its record in another namespace", r.Name),
		Evidence: []Fact{{Label: "it has", Text: object}, {Label: "record in", Text: namespace}},
		Offers:   []Offer{Advise("Use that record", InNamespace{Command: asked, Namespace: namespace})},
	}
	if namespace == "" {
		refusal.Headline = fmt.Sprintf("%s is already installed, and this runner may not look for its record in other namespaces", r.Name)
		refusal.Evidence = refusal.Evidence[:1]
		refusal.Offers = []Offer{Advise("Run this again with the -n of its record. If that is lost, record the version that runs", BaselineRequest{})}
	}
	asked.Adopt = true
	refusal.Offers = append(refusal.Offers, Advise("Only if this is a new installation, which is meant to take those objects over", asked))
	return refusal
}

// Baseline returns what to record as applied, or nil if the record already says so. The release is nil if it is not at hand.
func Baseline(release *steps.Release, r *checkpoint.Record, request BaselineRequest) (*checkpoint.Applied, error) {
	to := request.To
	switch {
	case request.Replace || r.Phase() == checkpoint.Unknown:
	case r.Phase() == checkpoint.Current && to.Names(r.Applied.Target):
		return nil, nil
	default:
		return nil, &Refusal{
			Cause:    HasRecord,
			Headline: fmt.Sprintf("%s already has a record", r.Name),
			Evidence: Standing(r),
			Offers: append(Next(r, Request{}), Advise("Only if the record is wrong, and the cluster really runs "+to.String(),
				BaselineRequest{To: to, Replace: true, Reason: "replace the record"})),
		}
	}
	return checkpoint.NewBaseline(r.Applied, to, release), nil
}

// CheckApplied refuses unless no upgrade is open and, as far as it is given, to is applied.
func CheckApplied(r *checkpoint.Record, to version.Target) error {
	switch {
	case r.Upgrade != nil:
		return unfinished(r, Request{})
	case r.Applied == nil:
		return noRecord(r, Request{To: to})
	case to.Version.IsZero():
		to.Version = r.Applied.Version // A revision may still be asked for.
	}
	if to.Names(r.Applied.Target) {
		return nil
	}
	refusal := &Refusal{
		Cause:    NotApplied,
		Headline: fmt.Sprintf("%s is not the applied version", to),
		Evidence: Standing(r),
		Offers:   []Offer{Advise("Upgrade first", Request{Verb: Upgrade, To: to})},
	}
	if to.Version.Compare(r.Applied.Version) < 0 {
		refusal.Offers = []Offer{Advise("Deploy from the applied version. To see how the cluster got there", Words{"history"})}
	}
	return refusal
}
