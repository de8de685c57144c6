package driver

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/step-upgrade/step/internal/kind/action"
	"github.com/step-upgrade/step/internal/kube"
	"github.com/step-upgrade/step/internal/progress"
	"github.com/step-upgrade/step/internal/steps"
)

// actionDriver runs the built-in actions of a step, in order, with a checkpoint between each two.
type actionDriver struct{ *connection }

func (d *actionDriver) Check(release *steps.Release, list []steps.Step) error {
	var problems steps.Problems
	for _, step := range list {
		_, err := d.parts(Attempt{Release: release, Step: step})
		problems.Add(err)
	}
	return problems.Err()
}

func (d *actionDriver) parts(a Attempt) ([]steps.Part, error) {
	d.mask.LearnValues(a.Step.Uses(a.Release.Scope(a.Step, a.facts())))
	parts, err := a.Release.Parts(a.Step, a.facts())
	var masked steps.Problems
	for _, problem := range steps.ProblemsIn(err) {
		masked.Addf(problem.Path, problem.Line, "%s", d.mask.Message(problem.Text))
	}
	return parts, cmp.Or(masked.Err(), err)
}

// partsDone counts the parts at the start of a step that an earlier attempt has finished.
func partsDone(a Attempt, parts []steps.Part) (done int) {
	recorded := a.Upgrade.Step(a.Step.ID).Parts
	for done < min(len(recorded), len(parts)) && recorded[done] == parts[done].Digest {
		done++
	}
	return done
}

func (d *actionDriver) runner() *action.Runner {
	return &action.Runner{Session: d.session, Settings: d.Settings, Record: d.Record}
}

func actionRequest(a Attempt, part steps.Part) action.Request {
	return action.Request{Action: part.Action, Upgrade: a.Upgrade, NoWait: a.Step.Options.NoWait, Repeat: a.Upgrade.Step(a.Step.ID).Attempts > 1}
}

func (d *actionDriver) Run(ctx context.Context, a Attempt) (result Result) {
	parts, err := d.parts(a)
	if err = cmp.Or(a.checkKnown(), err); err != nil {
		return Result{Failure: err, NotLaunched: true}
	}
	var done []steps.Digest
	skipped := partsDone(a, parts)
	for i, part := range parts {
		if i < skipped {
			d.Progress.Emit(progress.PartDone{Path: a.Step.Path, Line: part.Line})
		} else {
			result.Failure = d.runPart(ctx, a, part, done)
		}
		if result.Failure != nil {
			var last []kube.LastLines
			if notReady, ok := errors.AsType[*action.NotReadyError](result.Failure); ok {
				last = notReady.Last
			}
			d.showLastLines(ctx, a, last, &result)
			break
		}
		done = append(done, part.Digest)
	}
	return result
}

// runPart first stores which parts are done. They must not run again after it, as it may delete what they need.
func (d *actionDriver) runPart(ctx context.Context, a Attempt, part steps.Part, done []steps.Digest) error {
	if err := a.SaveParts(slices.Clip(done)); err != nil {
		return err
	}
	return d.runner().Run(ctx, actionRequest(a, part))
}

func (d *actionDriver) Preview(ctx context.Context, a Attempt) (string, error) {
	parts, err := d.parts(a)
	if err = cmp.Or(err, d.connect()); err != nil {
		return "", err
	}
	ctx, cancel := withinPreviewTimeout(ctx, a)
	defer cancel()
	var out strings.Builder
	for _, part := range parts[partsDone(a, parts):] {
		if part.Unknown != nil {
			fmt.Fprintf(&out, "line %d: cannot be checked yet: %s is not known until its step runs\n", part.Line, part.Unknown.Text)
		} else {
			out.WriteString(d.runner().Preview(ctx, actionRequest(a, part)))
		}
	}
	return out.String(), context.Cause(ctx)
}

func (d *actionDriver) Preflight(ctx context.Context, list []Attempt) (findings []Finding, err error) {
	if err := d.connect(); err != nil || d.Cluster == nil || list[0].Upgrade == nil {
		return nil, err
	}
	ctx, cancel := withinPreviewTimeout(ctx, list[0])
	defer cancel()
	kinds, err := d.session.Kinds(ctx)
	if err != nil {
		return nil, err
	}
	for _, a := range list {
		parts, _ := d.parts(a) // It has been checked.
		for _, part := range parts[partsDone(a, parts):] {
			if part.Unknown != nil {
				continue
			}
			for _, f := range d.runner().Preflight(ctx, kinds, actionRequest(a, part), func(kind steps.KindName) bool { return d.library.Brings(a.Release, kind) }) {
				findings = append(findings, Finding{Problem: &steps.Problem{Path: a.Step.Path, Line: part.Line, Text: "would fail: " + f.Text}, Fatal: f.Fatal})
			}
		}
	}
	return findings, context.Cause(ctx)
}
