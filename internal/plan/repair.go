package plan

import (
	"fmt"
	"maps"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/steps"
	"github.com/step-upgrade/step/internal/version"
)

// Action is how a person settles a step.
type Action string

// The actions.
const (
	MarkDone Action = "done"
	MarkSkip Action = "skip"
	Redo     Action = "redo"
	Accept   Action = "accept"
)

// Resolution is a request to settle one step by hand.
type Resolution struct {
	ID      steps.ID
	Action  Action
	Reason  string
	Outputs checkpoint.Outputs
}

// Resolve returns a step's checkpoint once settled. The tree may be nil, except to accept.
func Resolve(tree *steps.Tree, r *checkpoint.Record, res Resolution) (checkpoint.Step, error) {
	s := checkpoint.Step{ID: res.ID, State: checkpoint.Pending}
	u := r.Upgrade
	if u == nil {
		return s, notOpen(r)
	}
	release := &steps.Release{}
	if tree != nil && tree.Release(u.To.Version.Release()) != nil {
		release = tree.Release(u.To.Version.Release())
	} else if res.Action == Accept {
		return s, Usagef("--accept needs the tree, with a folder for %s; name it with --dir", u.To.Version.Release())
	}
	step, inTree := release.Step(res.ID)
	recorded := u.Step(res.ID)
	if recorded != nil {
		s = *recorded
	} else if !inTree {
		known := release.IDs()
		for _, other := range u.Steps {
			known = append(known, other.ID)
		}
		return s, unknownStep(res.ID, known)
	}

	switch {
	case res.Action == MarkDone:
		s.SetByHand(checkpoint.Done, res.Reason)
		if len(res.Outputs) > 0 {
			outputs := checkpoint.Outputs{}
			maps.Copy(outputs, s.Outputs)
			maps.Copy(outputs, res.Outputs)
			s.Outputs = outputs
		}
		if err := u.CheckRoom(s.ID, s.Outputs); err != nil {
			return s, Usagef("%v", err)
		}
	case res.Action == MarkSkip:
		s.SetByHand(checkpoint.Skipped, res.Reason)
	case res.Action == Redo:
		s.Reopen()
		s.Asked = true
	case s.State == checkpoint.Done:
		s.Digest = step.Digest
	case recorded == nil || (s.State == checkpoint.Skipped && !s.ByHand):
		// Once it is pending on record, its place is no longer in question. Its conditions still are.
		s = checkpoint.Step{ID: s.ID, State: checkpoint.Pending, Digest: step.Digest, Attempts: s.Attempts}
	default:
		return s, Usagef("%s is %s, so there is no change to accept; use --done, --skip or --redo", s.ID, s.State)
	}
	return s, nil
}

// CheckAbort decides whether the open upgrade may be closed, as far as its own record goes.
func CheckAbort(r *checkpoint.Record, restored bool) error {
	if !r.Upgrade.Started || restored {
		return nil
	}
	back := "to nothing installed"
	if r.Applied != nil {
		back = "to " + r.Applied.String()
	}
	return &Refusal{
		Cause:    NotRestored,
		Headline: fmt.Sprintf("the upgrade to %s has already changed the cluster", r.Upgrade.To),
		Evidence: Standing(r),
		Ways: append(Next(r), way("Or, once you have brought the cluster back "+back,
			Command{"abort", "--restored", "--reason", "restored the cluster"})),
	}
}

// Baseline returns what to record as applied, or nil if the record already says so. The tree may be nil.
func Baseline(tree *steps.Tree, r *checkpoint.Record, to version.Target, replace bool) (*checkpoint.Applied, error) {
	switch {
	case replace || r.Phase() == checkpoint.Unknown:
	case r.Phase() == checkpoint.Current && to.Names(r.Applied.Target):
		return nil, nil
	default:
		return nil, &Refusal{
			Cause:    HasRecord,
			Headline: fmt.Sprintf("%s already has a record", r.Name),
			Evidence: Standing(r),
			Ways: append(Next(r), way("Only if the record is wrong, and the cluster really runs "+to.String(),
				withRevision(Command{"baseline", to.Version.String(), "--replace", "--reason", "the record was wrong"}, to))),
		}
	}
	applied := &checkpoint.Applied{Target: to, Unlisted: tree == nil || tree.Release(to.Version.Release()) == nil}
	if old := r.Applied; old != nil && old.Version.Release() == to.Version.Release() {
		applied.Terms = old.Terms // Peers go on being held to them, even without the tree.
	}
	if !applied.Unlisted {
		release := tree.Release(to.Version.Release())
		applied.Terms = release.Terms
		for _, s := range release.Steps {
			// Nothing says whether a step with a condition ever applied here.
			conditional := !s.Options.From.IsZero() || s.Options.IfRan != ""
			applied.Steps = append(applied.Steps, checkpoint.Known{ID: s.ID, Digest: s.Digest, Skipped: conditional})
		}
	}
	return applied, nil
}

// Check is the guard for ordinary deploys: no upgrade is open and, unless to is zero, to is applied.
func Check(r *checkpoint.Record, to version.Target) error {
	switch {
	case r.Upgrade != nil:
		return unfinished(r)
	case r.Applied == nil:
		return noRecord(r, nil, to)
	case to.Version.IsZero() || to.Names(r.Applied.Target):
		return nil
	}
	refusal := &Refusal{
		Cause:    NotApplied,
		Headline: fmt.Sprintf("%s is not the applied version", to),
		Evidence: Standing(r),
		Ways:     []Way{way("Upgrade first", toward(Upgrade, to))},
	}
	if to.Version.Compare(r.Applied.Version) < 0 {
		refusal.Ways = []Way{way("Deploy from the applied version. To see how the cluster got there", Command{"history"})}
	}
	return refusal
}
