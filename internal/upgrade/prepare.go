package upgrade

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/step-upgrade/step/internal/checkout"
	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/plan"
	"github.com/step-upgrade/step/internal/progress"
	"github.com/step-upgrade/step/internal/steps"
)

// This file notes what a pass of prepare does to the workspace, and plans the rest of the run from that.

func (r *run) beginPrepare() error {
	before, err := r.Settings.ReadWorkspace()
	if err != nil {
		return err
	}
	r.upgrade.BeginPrepare(before.Files)
	r.watcher = nil
	runsSteps := slices.ContainsFunc(r.plan.Steps(plan.Run), func(s steps.Step) bool { return s.ID.Stage() == steps.Prepare })
	if runsSteps || r.Settings.Hooks[steps.HookPrepared] != "" {
		r.watcher = checkout.Watch(r.work, r.Tree.Dir, r.plan.Release, r.Settings.Config == nil)
	}
	return nil
}

func (r *run) endPrepare() (err error) {
	after := plan.Input{Tree: r.Tree, Release: r.plan.Release, Record: r.record}
	if after.Workspace, err = r.Settings.ReadWorkspace(); err != nil {
		return err
	}
	var edits map[checkpoint.Watched]checkpoint.Edit
	if r.watcher != nil {
		if after.Release, edits, err = r.readAgain(); err != nil {
			return err
		}
	}
	after.Checkout = r.lookAtCheckout(r.work, after.Release, r.record)
	if err := r.plan.CheckReplay(after, r.earlier); err != nil {
		return err
	}
	if rewritten, err := r.plan.CheckRewritten(after, r.earlier, edits); err != nil {
		for _, id := range rewritten {
			step, _ := after.Release.Step(id)
			r.upgrade.Disown(id, step.Digest)
		}
		return err
	}
	for _, ran := range r.plan.Steps(plan.Run) {
		if now, _ := after.Release.Step(ran.ID); ran.ID.Stage() == steps.Prepare && ran.OwnDigest() != "" && now.OwnDigest() == ran.OwnDigest() {
			r.upgrade.Track(now) // Its inputs count as prepare has left them.
			if !now.SameValues(ran) {
				r.Progress.Emit(progress.Warning{Text: fmt.Sprintf("prepare has changed values that %s uses. It ran with the earlier ones; only later stages get the new", ran.ID)})
			}
		}
	}
	r.upgrade.NoteEdits(edits, after.Checkout.Watched)
	r.record.EndPrepare(after.Workspace.Files, r.locker.Stamp())

	rest, err := plan.AfterPrepare(after, r.plan)
	if err == nil {
		err = r.relocate(r.work, r.record, rest)
	}
	if err == nil {
		err = r.check(r.work, rest, true)
		r.warn(rest)
	}
	if err == nil {
		err = r.checkBeforeResuming(r.work, r.record, rest)
	}
	if err != nil {
		return err
	}
	return r.follow(rest)
}

// readAgain reads the release as prepare has left it, and finds out what prepare has edited.
func (r *run) readAgain() (*steps.Release, map[checkpoint.Watched]checkpoint.Edit, error) {
	tree, err := r.Tree.Reopen(r.Settings)
	if err != nil {
		return nil, nil, err
	}
	r.Tree = tree
	release, err := r.ReadRelease(r.plan.Release.Version)
	if err == nil && release == nil {
		err = &steps.Problem{Path: r.plan.Release.Dir, Text: "is gone, now that prepare has run"}
	}
	if err != nil {
		return nil, nil, err
	}
	var since time.Time
	if r.earlier != nil && r.earlier.Prepared == nil {
		since = r.earlier.Opened
	}
	edits, err := r.watcher.Edits(r.work, release, since, r.StateFile)
	if stopped := r.stopped(); stopped != nil {
		return nil, nil, stopped // git may have been cut short.
	}
	return release, edits, err
}

// abandonReplay lets the earlier prepare stand again, unless this workspace would then pass for prepared, half-edited as it may be.
func (r *run) abandonReplay() {
	restored := r.record.Clone()
	restored.Upgrade.RestorePrepare(r.earlier)
	release := r.plan.Release
	if tree, err := r.Tree.Reopen(r.Settings); err == nil {
		if now, _ := r.read(tree, release.Version); now != nil {
			release = now
		}
	}
	workspace, err := r.Settings.ReadWorkspace()
	if err == nil && plan.LacksEdits(r.lookAtCheckout(context.WithoutCancel(r.work), release, restored), workspace, restored.Upgrade) {
		r.record.Upgrade.RestorePrepare(r.earlier)
	}
}

// forgetUndone follows a step of a later stage, which may have taken back an edit of prepare's on purpose.
func (r *run) forgetUndone() {
	u := r.record.Upgrade
	if u == nil || len(u.Config)+len(u.Edits) == 0 {
		return
	}
	if workspace, err := r.Settings.ReadWorkspace(); err == nil {
		u.ForgetUndone(workspace.Files, checkout.Digests(r.Tree.Dir, r.plan.Release, u.Edits))
	}
}
