package upgrade_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/kind/driver"
	"github.com/step-upgrade/step/internal/plan"
	"github.com/step-upgrade/step/internal/steps"
)

// effect is how a pair's first step really stands in the world, whatever the record says.
type effect string

const (
	off      effect = ""
	entering effect = "half entered"
	on       effect = "in effect"
	leaving  effect = "half undone"
)

// pairsWorld has two nested pairs, and a step between them that needs approval. It notes every broken promise about those.
type pairsWorld struct {
	*world
	undoes  map[steps.ID]steps.ID
	effects map[steps.ID]effect
	// approved is the tree and the target that the last approval was for.
	approved string
}

const gated steps.ID = "migrate/4.sh"

func pairTrees(t *testing.T) map[string]*steps.Tree {
	trees := map[string]*steps.Tree{}
	for _, edit := range []string{"plain", "edited"} {
		trees[edit] = loadTree(t, map[string]string{
			"v1.1/migrate/1.sh": "outer",
			"v1.1/migrate/2.sh": "inner",
			"v1.1/migrate/3.sh": "",
			"v1.1/migrate/4.sh": "# step: approve look",
			"v1.1/migrate/5.sh": "# step: undoes 2.sh",
			"v1.1/apply/6.sh":   "app",
			"v1.1/apply/7.sh":   "# step: undoes migrate/1.sh",
			"v1.1/apply/8.sh":   edit,
		})
	}
	return trees
}

// subject is what an approval is about: the target, and the one step that the trees differ in.
func subject(u *checkpoint.Upgrade) string {
	return fmt.Sprint(u.To, u.Step("apply/8.sh").KnownDigest())
}

func newPairsWorld(t tester, tree *steps.Tree) *pairsWorld {
	w := &pairsWorld{
		world:   newWorld(),
		effects: map[steps.ID]effect{},
		undoes:  map[steps.ID]steps.ID{"migrate/5.sh": "migrate/2.sh", "apply/7.sh": "migrate/1.sh"},
	}
	w.baseline(t, "app", tree)
	seen := 0
	w.onCommit = func(r *checkpoint.Record) {
		for _, event := range r.History[min(seen, len(r.History)):] {
			if event.Kind == checkpoint.EventApproved {
				w.approved = subject(r.Upgrade)
			}
		}
		seen = len(r.History)
		for first, state := range w.effects {
			if state != off && (r.Upgrade == nil || r.Upgrade.Effect(first) == nil) {
				w.violatef("%s is %s, and the record has forgotten that", first, state)
			}
		}
	}
	w.onLaunch = func(_ *process, a driver.Attempt) {
		id := a.Step.ID
		for second, first := range w.undoes {
			isUndo := w.undoes[id] != ""
			switch state := w.effects[first]; {
			case id == first:
				w.effects[first] = entering
			case id == second && state != off:
				w.effects[first] = leaving
			case id.Compare(first) > 0 && id.Compare(second) < 0 && state != on && (!isUndo || state == leaving):
				w.violatef("%s ran while %s was %q", id, first, state)
			}
		}
		if id == gated && w.approved != subject(a.Upgrade) {
			w.violatef("%s ran for %s, but the approval is for %q", id, subject(a.Upgrade), w.approved)
		}
	}
	w.onSuccess = func(a driver.Attempt) {
		if first := w.undoes[a.Step.ID]; first != "" {
			w.effects[first] = off
		} else if w.effects[a.Step.ID] == entering {
			w.effects[a.Step.ID] = on
		}
	}
	return w
}

func TestPairsAndApprovalsHoldUnderCrashes(t *testing.T) {
	trees := pairTrees(t)
	undone := 0
	approvals := 0
	rapid.Check(t, func(t *rapid.T) {
		rapid.SyncTest(t, func(t *rapid.T) {
			w := newPairsWorld(t, trees["plain"])
			target := to("v1.1")
			for range rapid.IntRange(1, 12).Draw(t, "commands") {
				p := &process{
					world: w.world, name: "app", user: "runner", stepTime: time.Second,
					writes: faults(1, none, none, none, none, none, none, none, loseReply, crashBefore, crashAfter).Draw(t, "writes"),
					passes: rapid.IntRange(0, 8).Draw(t, "passes"), failures: rapid.IntRange(0, 3).Draw(t, "failures"),
				}
				runner := p.runner(trees[rapid.SampledFrom([]string{"plain", "plain", "edited"}).Draw(t, "tree")], ttl, 0)
				runner.Grace = time.Duration(rapid.IntRange(0, 3).Draw(t, "grace")) * time.Second
				patience := seconds(30).Draw(t, "signalled after")
				if w.record("app").Lock != nil {
					patience += ttl
				}
				ctx, signal := context.WithTimeout(p.life, patience)
				step := rapid.SampledFrom([]steps.ID{
					"migrate/1.sh",
					"migrate/2.sh",
					"migrate/3.sh",
					gated,
					"migrate/5.sh",
					"apply/6.sh",
				}).Draw(t, "step")
				request := plan.Request{Verb: plan.Upgrade, To: target}
				run := func() {
					summary, _ := runner.Run(ctx, request)
					undone += len(summary.Undone)
				}
				switch command := rapid.SampledFrom([]string{
					"upgrade",
					"upgrade",
					"migrate",
					"apply",
					"stop",
					"patch",
					"approve",
					"approve",
					"undo",
					"redo",
				}).Draw(t, "command"); command {
				case "approve":
					if summary, _, _ := runner.Approve(ctx, plan.ApproveRequest{Reason: "looked"}); summary.Wrote {
						approvals++
					}
				case "undo":
					summary, _ := runner.Undo(ctx, plan.UndoRequest{Owed: rapid.Bool().Draw(t, "owed")})
					undone += len(summary.Undone)
				case "redo":
					_, _, _ = runner.Resolve(ctx, plan.ResolveRequest{IDs: []steps.ID{step}, Choice: plan.Redo, Reason: "again"})
				case "stop":
					request.StopAfter = step
					run()
				case "patch":
					if w.record("app").Upgrade != nil {
						target = to("v1.1.1")
					}
					request.To = target
					run()
				default:
					request.Verb = plan.Verb(command)
					run()
				}
				signal()
			}
			w.finish(t, trees["plain"], plan.Request{Verb: plan.Upgrade})
		})
	})
	if undone == 0 || approvals == 0 {
		t.Fatalf("%d steps were undone, and %d approved", undone, approvals)
	}
}

// finish checks that what is owed can be undone, and that an approval and a clean run then finish the upgrade.
func (w *pairsWorld) finish(t tester, tree *steps.Tree, request plan.Request) {
	runner := (&process{world: w.world, name: "app", user: "last"}).runner(tree, ttl, 0)
	_, err := runner.Undo(context.Background(), plan.UndoRequest{})
	for first, state := range w.effects {
		if state != off || err != nil {
			t.Fatalf("after step undo, %s is %q: %v", first, state, err)
		}
	}
	for range 2 {
		if w.record("app").Upgrade != nil {
			_, _, _ = runner.Approve(context.Background(), plan.ApproveRequest{Reason: "looked"})
			if _, err = runner.Run(context.Background(), request); err != nil && strings.Contains(err.Error(), "no longer matches") {
				_, _, _ = runner.Resolve(context.Background(), plan.ResolveRequest{IDs: []steps.ID{"apply/8.sh"}, Choice: plan.Redo, Reason: "it was edited"})
			}
		}
	}
	time.Sleep(time.Hour) // Lets renewals end.
	if len(w.broken) > 0 {
		t.Fatalf("%s", strings.Join(w.broken, "\n"))
	}
	if r := w.record("app"); r.Upgrade != nil {
		t.Fatalf("a clean run left the upgrade open: %v\n%s", err, w.stored["app"])
	}
}
