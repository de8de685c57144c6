package upgrade_test

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/kind/driver"
	"github.com/step-upgrade/step/internal/plan"
	"github.com/step-upgrade/step/internal/steps"
	"github.com/step-upgrade/step/internal/version"
)

// work is a step as its author thinks of it, under whatever name and with whatever edits.
type work struct {
	identity, edits int
	once            bool
	renamed         bool
}

// checkout is release v1.1 in a folder, and the patch that its author means it for.
type checkout struct {
	dir   string
	patch int
	files map[steps.ID]work
}

func (c checkout) target() version.Target { return to(fmt.Sprint("v1.1.", c.patch)) }

func (c checkout) has(identity int) bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(c.files)), func(w work) bool { return w.identity == identity })
}

// story is an author who edits a tree, an operator who runs it and follows what is offered, and what became of each step.
type story struct {
	*world
	t       *rapid.T
	author  checkout
	copies  []checkout // of the author's, as it once was
	current checkout   // the one that is being run
	made    int

	listed    map[int]steps.ID // migrations that a run has seen in its tree
	succeeded map[int]bool
	waived    map[int]bool
	recorded  map[int]bool // migrations that are on record as done, and that nobody has asked to run again
	unsafe    map[int]bool // "once" steps that were launched, and that nobody has looked at since
}

func (s *story) must(err error) {
	if err != nil {
		s.t.Fatalf("%v", err)
	}
}

func (s *story) open(c checkout) *steps.Tree {
	s.must(os.RemoveAll(c.dir))
	s.must(os.MkdirAll(filepath.Join(c.dir, "v1.1"), 0o755))
	for id, w := range c.files {
		text := fmt.Sprintf("echo step %d, edit %d\n", w.identity, w.edits)
		if w.once {
			text = "# step: once\n" + text
		}
		s.must(os.MkdirAll(filepath.Join(c.dir, "v1.1", string(id.Stage())), 0o755))
		s.must(os.WriteFile(filepath.Join(c.dir, "v1.1", string(id)), []byte(text), 0o644))
	}
	tree, err := steps.Open(c.dir, &steps.Settings{Config: []string{}})
	s.must(err)
	return tree
}

// newID is a name that no step has had.
func (s *story) newID(stage steps.Stage) steps.ID {
	s.made++
	return steps.ID(fmt.Sprintf("%s/%d-step%02d.sh", stage, rapid.IntRange(1, 9).Draw(s.t, "number"), s.made))
}

func (s *story) add() {
	id := s.newID(rapid.SampledFrom([]steps.Stage{steps.Prepare, steps.Migrate, steps.Migrate, steps.Migrate, steps.Apply}).Draw(s.t, "stage"))
	s.author.files[id] = work{identity: s.made, once: rapid.IntRange(0, 3).Draw(s.t, "once") == 0}
}

func (s *story) pick() steps.ID {
	return rapid.SampledFrom(slices.Sorted(maps.Keys(s.author.files))).Draw(s.t, "step")
}

func (s *story) edit() {
	id := s.pick()
	w := s.author.files[id]
	if !w.renamed {
		w.edits++
		w.once = rapid.Bool().Draw(s.t, "once")
		s.author.files[id] = w
	}
}

// rename leaves edited steps alone, as edit does renamed ones. With another name and other content, nothing could tell that it is the same step.
func (s *story) rename() {
	id := s.pick()
	if w := s.author.files[id]; w.edits == 0 {
		delete(s.author.files, id)
		s.made++
		w.renamed = true
		s.author.files[steps.ID(fmt.Sprintf("%s/%d-step%02d-%02d.sh", id.Stage(), rapid.IntRange(1, 9).Draw(s.t, "number"), w.identity, s.made))] = w
	}
}

func (s *story) copy() {
	s.copies = append(s.copies, checkout{
		dir:   fmt.Sprint(s.author.dir, "-copy", len(s.copies)),
		patch: s.author.patch,
		files: maps.Clone(s.author.files),
	})
}

func (s *story) runACopy() { _ = s.run(rapid.SampledFrom(s.copies).Draw(s.t, "copy"), true) }

func (s *story) remove() {
	if len(s.author.files) > 1 {
		delete(s.author.files, s.pick())
	}
}

func (s *story) watch() {
	applied := to("v1.0")
	s.onLaunch = func(_ *process, a driver.Attempt) {
		w := s.current.files[a.Step.ID]
		if s.recorded[w.identity] || s.unsafe[w.identity] {
			s.violatef("%s ran again unasked", a.Step.ID)
		}
		s.unsafe[w.identity] = w.once && a.Step.ID.Stage() == steps.Migrate
	}
	s.onSuccess = func(a driver.Attempt) { s.succeeded[s.current.files[a.Step.ID].identity] = true }
	s.onCommit = func(r *checkpoint.Record) {
		u := r.Upgrade
		finished := r.Applied.Target != applied
		applied = r.Applied.Target
		if finished {
			u = r.Last
		}
		if u == nil {
			return
		}
		for id, w := range s.current.files {
			if step := u.Step(id); step != nil && id.Stage() == steps.Migrate {
				s.listed[w.identity] = id
				s.recorded[w.identity] = s.recorded[w.identity] || (step.State == checkpoint.Done && s.succeeded[w.identity])
			}
		}
		for identity, id := range s.listed {
			// The one rule that leaves a migration out here is that its author removed it.
			if finished && !s.succeeded[identity] && !s.waived[identity] && s.author.has(identity) {
				s.violatef("%s is recorded, but %s neither ran nor was left out", applied, id)
			}
		}
	}
}

func (s *story) process() *process {
	return &process{world: s.world, name: "app", user: "operator", stepTime: time.Second}
}

// run runs a checkout, perhaps with a failure or a crash, and follows an offer if it is refused.
func (s *story) run(c checkout, troubled bool) error {
	s.current = c
	p := s.process()
	request := plan.Request{Verb: plan.Upgrade, To: c.target()}
	if troubled {
		p.passes = rapid.IntRange(0, 3).Draw(s.t, "passes")
		p.failures = rapid.IntRange(0, 1).Draw(s.t, "failures")
		p.writes = append(make([]fault, rapid.IntRange(0, 8).Draw(s.t, "writes")), fault{Kind: rapid.SampledFrom([]faultKind{none, crashBefore, crashAfter}).Draw(s.t, "crash")})
	}
	engine := p.runner(s.open(c), ttl, time.Hour)
	_, err := engine.Run(p.life, request)
	s.t.Logf("%s in %s, with %v: %v", c.target(), filepath.Base(c.dir), c.files, err)
	if refusal, refused := errors.AsType[*plan.Refusal](err); refused {
		s.follow(c, rapid.SampledFrom(refusal.Offers).Draw(s.t, "offer"))
	}
	return err
}

// follow makes the decisions that an offer suggests. It leaves running to the story.
func (s *story) follow(c checkout, offer plan.Offer) {
	for _, command := range offer.Commands {
		request, resolves := command.(plan.ResolveRequest)
		if !resolves {
			continue
		}
		for _, id := range request.IDs {
			if identity := s.identityOf(id); request.Choice != plan.Accept {
				s.unsafe[identity] = false
				s.waived[identity] = s.waived[identity] || request.Choice != plan.Redo
			}
		}
		p := s.process()
		engine := p.runner(s.open(c), ttl, time.Hour)
		_, _, err := engine.Resolve(p.life, request)
		s.t.Logf("%s: %v", request.Args(), err)
		s.must(err)
		// Not before, as taking the lock stores the step as done once more.
		for _, id := range request.IDs {
			if request.Choice == plan.Redo {
				s.recorded[s.identityOf(id)] = false
			}
		}
	}
}

// identityOf reads a step's identity from its name.
func (s *story) identityOf(id steps.ID) (identity int) {
	_, rest, _ := strings.Cut(id.Name(), "-")
	_, err := fmt.Sscanf(rest, "step%d", &identity)
	s.must(err)
	return identity
}

// Whatever is edited between runs, and wherever they stop: no version is recorded while one of its
// migrations neither ran nor was left out, and none runs twice unasked.
func TestNothingIsLostOrRepeatedWhileTheTreeChanges(t *testing.T) {
	root := t.TempDir()
	rapid.Check(t, func(t *rapid.T) {
		rapid.SyncTest(t, func(t *rapid.T) {
			s := &story{
				world: newWorld(), t: t, author: checkout{dir: filepath.Join(root, "author"), files: map[steps.ID]work{}},
				listed: map[int]steps.ID{}, succeeded: map[int]bool{}, waived: map[int]bool{}, recorded: map[int]bool{}, unsafe: map[int]bool{},
			}
			for range 4 {
				s.add()
			}
			s.copy()
			s.baseline(t, "app", s.open(s.author))
			s.watch()
			run := func() { _ = s.run(s.author, true) }
			moves := []func(){run, run, run, s.runACopy, s.runACopy, s.copy, s.add, s.add, s.edit, s.rename, s.remove, func() { s.author.patch++ }}
			for range rapid.IntRange(3, 20).Draw(t, "moves") {
				moves[rapid.IntRange(0, len(moves)-1).Draw(t, "move")]()
			}

			// Following the offers leads to the end.
			s.author.patch++
			for tries := 0; s.run(s.author, false) != nil; tries++ {
				if tries == 50 {
					t.Fatalf("the offers lead nowhere")
				}
			}
			if len(s.broken) > 0 {
				t.Fatalf("%s", strings.Join(s.broken, "\n"))
			}
		})
	})
}
