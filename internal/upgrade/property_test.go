package upgrade_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/checkpoint/store"
	"github.com/step-upgrade/step/internal/kind/driver"
	"github.com/step-upgrade/step/internal/plan"
	"github.com/step-upgrade/step/internal/steps"
	"github.com/step-upgrade/step/internal/upgrade"
	"github.com/step-upgrade/step/internal/version"
	"github.com/step-upgrade/step/test/harness"
)

// TestMain seeds the properties. Flags such as -rapid.seed=0 -rapid.checks=100000 explore further.
func TestMain(m *testing.M) {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "500", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	os.Exit(m.Run())
}

const ttl = 20 * time.Second

func to(text string) version.Target {
	v, err := version.Parse(text)
	if err != nil {
		panic(err)
	}
	return version.Target{Version: v}
}

func loadTree(t *testing.T, files map[string]string) *steps.Tree {
	t.Helper()
	s := harness.NewSite(t)
	for name, content := range files {
		s.Write(name, content)
	}
	tree, err := steps.Open(s.Dir, &steps.Settings{Config: []string{}})
	harness.Must(t, err)
	// Runners share it, so it is read before they start.
	_, err = tree.ReadAll()
	harness.Must(t, err)
	return tree
}

func fourSteps(t *testing.T) *steps.Tree {
	return loadTree(t, map[string]string{
		"v1.1/prepare/1.sh": "", "v1.1/migrate/2.sh": "# step: retries 1", "v1.1/migrate/3.sh": "# step: outage 30s", "v1.1/apply/4.sh": "",
	})
}

type tester interface {
	Fatalf(format string, args ...any)
}

func (w *world) baseline(t tester, name steps.Component, tree *steps.Tree) {
	p := &process{world: w, name: name, user: "admin"}
	if _, err := p.runner(tree, ttl, 0).Baseline(context.Background(), plan.BaselineRequest{To: to("v1.0")}); err != nil {
		t.Fatalf("baseline: %v", err)
	}
}

// watched is a world at v1.0 that notes every broken promise.
func watched(t tester, tree *steps.Tree) *world {
	w := newWorld()
	w.baseline(t, "app", tree)
	release, _ := tree.Read(to("v1.1").Version.Release())
	recorded := map[steps.ID]bool{}
	w.onCommit = func(r *checkpoint.Record) {
		applied := r.Applied.Target == to("v1.1")
		for _, id := range release.IDs() {
			done := applied || (r.Upgrade != nil && r.Upgrade.Step(id).State == checkpoint.Done)
			if done && !w.succeeded[id] {
				w.violatef("%s is recorded (the version is %s) but never succeeded", id, r.Applied)
			}
			if recorded[id] && !done {
				w.violatef("the checkpoint of %s was lost", id)
			}
			recorded[id] = done && id.Stage() != steps.Prepare
		}
	}
	w.onLaunch = func(p *process, a driver.Attempt) {
		if recorded[a.Step.ID] {
			w.violatef("%s ran again after it was recorded", a.Step.ID)
		}
		if r := w.record("app"); r.Lock == nil || r.Lock.Holder.User != p.user || r.Upgrade == nil || r.Upgrade.Step(a.Step.ID).State != checkpoint.Running {
			w.violatef("%s launched %s without the lock, or before its start was stored", p.user, a.Step.ID)
		}
	}
	return w
}

func (p *process) upgrade(tree *steps.Tree, ttl, wait time.Duration) error {
	runner := p.runner(tree, ttl, wait)
	_, err := runner.Run(p.life, plan.Request{Verb: plan.Upgrade, To: to("v1.1")})
	return err
}

// settle checks that a clean run finishes whatever was left, and that no promise was broken.
func (w *world) settle(t tester, tree *steps.Tree) {
	// It waits, since a dead runner's late write looks like a renewal.
	err := (&process{world: w, name: "app", user: "last"}).upgrade(tree, ttl, time.Hour)
	w.late.Wait()
	time.Sleep(time.Hour) // Lets frozen renewals wake and end.
	if len(w.broken) > 0 {
		t.Fatalf("%s", strings.Join(w.broken, "\n"))
	}
	if r := w.record("app"); err != nil || r.Applied.Target != to("v1.1") {
		t.Fatalf("a clean run ended at %s: %v", r.Applied, err)
	}
}

func seconds(most int) *rapid.Generator[time.Duration] {
	return rapid.Map(rapid.IntRange(0, 10*most), func(n int) time.Duration { return time.Duration(n) * time.Second / 10 })
}

func faults(longest int, kinds ...faultKind) *rapid.Generator[[]fault] {
	return rapid.SliceOfN(rapid.Custom(func(t *rapid.T) fault {
		return fault{Kind: rapid.SampledFrom(kinds).Draw(t, "kind"), Delay: seconds(longest).Draw(t, "delay")}
	}), 0, 24)
}

func TestPromisesHoldUnderFaults(t *testing.T) {
	tree := fourSteps(t)
	rapid.Check(t, func(t *rapid.T) {
		rapid.SyncTest(t, func(t *rapid.T) {
			w := watched(t, tree)
			var runs []func()
			for i := range rapid.IntRange(1, 4).Draw(t, "runners") {
				p := &process{
					world: w, name: "app", user: fmt.Sprint("runner", i),
					writes:   faults(90, none, none, none, freeze, slow, refuse, loseReply, crashBefore, crashAfter).Draw(t, "writes"),
					reads:    faults(30, none, none, slow, refuse).Draw(t, "reads"),
					stepTime: seconds(40).Draw(t, "step time"), failures: rapid.IntRange(0, 2).Draw(t, "failures"),
				}
				start := seconds(30).Draw(t, "start")
				ownTTL := time.Second + seconds(30).Draw(t, "ttl")
				wait := seconds(200).Draw(t, "wait")
				runs = append(runs, func() {
					time.Sleep(start)
					_ = p.upgrade(tree, ownTTL, wait)
				})
			}
			together(runs)
			w.settle(t, tree)
		})
	})
}

func together(runs []func()) {
	var group sync.WaitGroup
	for _, run := range runs {
		group.Go(run)
	}
	group.Wait()
}

// Faults that pass well within the TTL must cost nothing: every run succeeds, and no step runs twice.
func TestPassingFaultsRepeatNothing(t *testing.T) {
	tree := fourSteps(t)
	rapid.Check(t, func(t *rapid.T) {
		rapid.SyncTest(t, func(t *rapid.T) {
			w := watched(t, tree)
			launches := 0
			judge := w.onLaunch
			w.onLaunch = func(p *process, a driver.Attempt) {
				launches++
				judge(p, a)
			}
			// The first write takes the lock, which gives up early so that a 403 is reported at once.
			writes := append([]fault{{Kind: rapid.SampledFrom([]faultKind{none, loseReply}).Draw(t, "first")}, {Kind: none}},
				faults(15, none, loseReply, refuse, slow).Draw(t, "writes")...)
			p := &process{world: w, name: "app", user: "runner", writes: writes, stepTime: seconds(10).Draw(t, "step time")}
			if err := p.upgrade(tree, 10*time.Minute, 0); err != nil || launches != 4 {
				t.Fatalf("%d launches, and: %v", launches, err)
			}
			w.settle(t, tree)
		})
	})
}

func TestACrashBeforeAndAfterEveryWrite(t *testing.T) {
	tree := fourSteps(t)
	// The lock, each step's start, the claim before migrate, and the end.
	const writes = 1 + 4 + 1 + 1
	for _, kind := range []faultKind{crashBefore, crashAfter} {
		for n := range writes + 1 {
			synctest.Test(t, func(t *testing.T) {
				w := watched(t, tree)
				p := &process{world: w, name: "app", user: "doomed", writes: make([]fault, n+1)}
				p.writes[n].Kind = kind
				_ = p.upgrade(tree, ttl, 0)
				harness.Equal(t, fmt.Sprintf("whether write %d was reached", n+1), p.life.Err() != nil, n < writes)
				w.settle(t, tree)
			})
		}
	}
}

func TestALongOutageAcrossACheckpointRepeatsNothing(t *testing.T) {
	tree := fourSteps(t)
	synctest.Test(t, func(t *testing.T) {
		w := watched(t, tree)
		p := &process{world: w, name: "app", user: "runner", stepTime: 10 * time.Second, awayFrom: time.Now().Add(15 * time.Second)}
		p.awayUntil = p.awayFrom.Add(100 * time.Second)
		harness.Must(t, p.upgrade(tree, checkpoint.DefaultTTL, 0))
		harness.Equal(t, "attempts at the step that ended in the outage", w.record("app").Last.Step("migrate/2.sh").Attempts, 1)
		w.settle(t, tree)
	})
}

func TestAnUnsavedStepIsNamed(t *testing.T) {
	tree := fourSteps(t)
	synctest.Test(t, func(t *testing.T) {
		w := watched(t, tree)
		p := &process{world: w, name: "app", user: "cut off", writes: make([]fault, 1000)}
		for i := 4; i < len(p.writes); i++ {
			p.writes[i].Kind = refuse
		}
		err := p.upgrade(tree, ttl, 0)
		unrecorded, ok := errors.AsType[*upgrade.UnrecordedError](err)
		if !ok || unrecorded.Step != "migrate/2.sh" || unrecorded.State != checkpoint.Done || !store.Transient(err) {
			t.Fatalf("got %#v", err)
		}
		w.settle(t, tree)
	})
}

func TestNoComponentStartsOnAContractThatAPeerCanLeave(t *testing.T) {
	var trees []*steps.Tree
	for _, accepts := range []string{"", "accepts: [c/0]"} {
		trees = append(trees, loadTree(t, map[string]string{
			"v1.0/release.yaml": "contract: c/0", "v1.1/release.yaml": "contract: c/1\n" + accepts, "v1.2/release.yaml": "contract: c/2",
			"common/migrate/1.sh": "", "common/apply/2.sh": "",
		}))
	}
	starts := 0
	rapid.Check(t, func(t *rapid.T) {
		rapid.SyncTest(t, func(t *rapid.T) {
			w := newWorld()
			names := []steps.Component{"a", "b", "c"}[:rapid.IntRange(2, 3).Draw(t, "components")]
			treeOf := map[steps.Component]*steps.Tree{}
			for _, name := range names {
				treeOf[name] = trees[rapid.SampledFrom([]int{0, 0, 1}).Draw(t, "tree")]
				w.baseline(t, name, treeOf[name])
			}
			w.onCommit = func(r *checkpoint.Record) {
				for _, name := range names {
					if !canAgree(r, w.record(name)) {
						w.violatef("%s and %s can no longer agree:\n%s%s", r.Name, name, w.stored[r.Name], w.stored[name])
					}
				}
			}
			w.onLaunch = func(*process, driver.Attempt) { starts++ }
			for range rapid.IntRange(2, 6).Draw(t, "rounds") {
				var runs []func()
				for _, name := range names {
					p := &process{
						world: w, name: name, user: "runner", stepTime: seconds(1).Draw(t, "step time"),
						writes: faults(2, slow, slow, slow, slow, none, none, loseReply, crashBefore, crashAfter).Draw(t, "writes"),
						reads:  faults(2, slow, none).Draw(t, "reads"),
					}
					verb := rapid.SampledFrom([]plan.Verb{plan.Upgrade, plan.Prepare, "abort"}).Draw(t, "command")
					runs = append(runs, func() { p.command(treeOf[name], verb) })
				}
				together(runs)
			}
			// What is "bound" has to withstand an abort.
			for _, name := range names {
				(&process{world: w, name: name, user: "last"}).command(treeOf[name], "abort")
			}
			w.late.Wait()
			if len(w.broken) > 0 {
				t.Fatalf("%s", w.broken[0])
			}
		})
	})
	if starts == 0 {
		t.Fatal("no component ever started")
	}
}

// command aborts, or moves toward the release after the applied one. Any outcome is allowed.
func (p *process) command(tree *steps.Tree, verb plan.Verb) {
	runner := p.runner(tree, ttl, 0)
	if verb == "abort" {
		_, _, _ = runner.Abort(p.life, plan.AbortRequest{Restored: true, Reason: "test"})
		return
	}
	p.mu.Lock()
	next := p.record(p.name).Applied.Version.Release()
	p.mu.Unlock()
	next.Minor++
	_, _ = runner.Run(p.life, plan.Request{Verb: verb, To: version.Target{Version: next.First()}})
}

// canAgree reports whether two components speak, or can still reach, contracts that agree.
func canAgree(a, b *checkpoint.Record) bool {
	reachable := func(r *checkpoint.Record) []steps.Terms {
		switch r.Phase() {
		case checkpoint.Current:
			return []steps.Terms{r.Applied.Terms}
		case checkpoint.Partial:
			return []steps.Terms{r.Upgrade.Terms}
		default:
			return []steps.Terms{r.Applied.Terms, r.Upgrade.Terms}
		}
	}
	for _, x := range reachable(a) {
		for _, y := range reachable(b) {
			if x.Agrees(y) {
				return true
			}
		}
	}
	return false
}
