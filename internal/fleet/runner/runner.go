// Package runner carries out the decisions of package fleet. Each cluster's command is a process of its own.
package runner

import (
	"context"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/step-upgrade/step/internal/fleet"
)

const (
	// ParallelLooks is how many clusters are asked for their records at a time.
	ParallelLooks = 64
	// parallelChecks is how many plans or verifications run at a time.
	parallelChecks = 8
	// A cluster is looked at again after shortPause if it is about to change, and else after longPause.
	shortPause = time.Second
	longPause  = 5 * time.Second
	// verdictLifetime is how long a verdict stands while no cluster is being upgraded.
	verdictLifetime = 5 * time.Second
	// freshEnough is how old a look may be when a cluster starts on its strength.
	freshEnough = 500 * time.Millisecond
)

// Runner drives a fleet, a gate or one member until nothing is left that it can do.
type Runner struct {
	// Input is filled in by the runner, from Known on.
	fleet.Input
	// Look reads a cluster's record. It is called from many goroutines.
	Look     func(ctx context.Context, contextName string) fleet.Sight
	Launcher *Launcher
	// Wait is how long to wait while nothing is at work.
	Wait time.Duration
	// AwaitTurn comes before a member starts.
	AwaitTurn func(ctx context.Context) error
	// Show gets each decision. With Live, clusters are also looked at while they are being upgraded.
	Show func(fleet.Decision)
	Live bool

	// Endings are those of each cluster's last command.
	Endings map[string]Ending

	looks map[string]look
	// answers are those to the looks that refresh has started, and unanswered counts those still to come.
	answers    chan answer
	unanswered int
	// changes are to the runner's state, and only its own goroutine makes them.
	changes  chan func()
	atWork   int
	checks   chan struct{}
	lastBusy time.Time
}

// look is the latest one at a cluster. The answer to an earlier one is dropped.
type look struct {
	number int
	at     time.Time
	open   bool
}

// answer is what the look with that number has found.
type answer struct {
	contextName string
	number      int
	sight       fleet.Sight
}

// Survey looks at every cluster once.
func (r *Runner) Survey(ctx context.Context) fleet.Decision {
	if r.Known == nil {
		r.Known = map[string]fleet.Knowledge{}
		r.Verdicts = map[fleet.Verified]fleet.Verdict{}
		r.Endings = map[string]Ending{}
		r.looks = map[string]look{}
	}
	contexts := r.Waves.Contexts()
	sights := r.lookAtAll(ctx, contexts)
	for i, name := range contexts {
		r.see(name, sights[i])
	}
	return fleet.Decide(r.Input)
}

func (r *Runner) lookAtAll(ctx context.Context, contexts []string) []fleet.Sight {
	return inParallel(contexts, ParallelLooks, func(name string) fleet.Sight { return r.Look(ctx, name) })
}

func inParallel[T any](contexts []string, limit int, work func(contextName string) T) []T {
	results := make([]T, len(contexts))
	var group errgroup.Group
	group.SetLimit(limit)
	for i, name := range contexts {
		group.Go(func() error {
			results[i] = work(name)
			return nil
		})
	}
	_ = group.Wait() // Each result has its own error.
	return results
}

func (r *Runner) see(name string, sight fleet.Sight) {
	k := r.Known[name]
	k.Sight = sight
	k.Answered = k.Answered || sight.Record != nil
	r.Known[name] = k
	r.looks[name] = look{number: r.looks[name].number + 1, at: time.Now()}
}

func (r *Runner) setAttempt(name string, attempt *fleet.Attempt) {
	k := r.Known[name]
	k.Attempt = attempt
	r.Known[name] = k
}

// Plan asks step plan about the clusters in some states. One that would be refused has failed.
func (r *Runner) Plan(ctx context.Context, states ...fleet.State) fleet.Decision {
	contexts := slices.DeleteFunc(r.Waves.Contexts(), func(name string) bool {
		k := r.Known[name]
		return !slices.Contains(states, k.ByRecord(r.To)) || k.IsAhead(r.To) || (r.Role == fleet.Member && name != r.Own)
	})
	for i, ending := range inParallel(contexts, parallelChecks, func(name string) Ending { return r.Launcher.Plan(ctx, name) }) {
		r.Endings[contexts[i]] = ending
		if ending.State != fleet.Done && ending.State != fleet.Held {
			r.setAttempt(contexts[i], &fleet.Attempt{Ended: ending.State, Why: ending.Why})
		}
	}
	return fleet.Decide(r.Input)
}

// Run returns the last decision. After a signal, it returns once every command has stopped.
func (r *Runner) Run(ctx context.Context) (fleet.Decision, error) {
	r.Survey(ctx)
	if r.Role != fleet.Gate {
		r.Plan(ctx, fleet.Done) // A record that has the target may have it from other steps or values.
	}
	r.changes = make(chan func())
	r.answers = make(chan answer)
	r.checks = make(chan struct{}, parallelChecks)
	looking, stopLooking := context.WithCancel(ctx)
	defer stopLooking()
	tick := time.NewTicker(shortPause / 4)
	defer tick.Stop()
	deadline := time.Now().Add(r.Wait)
	for {
		d := fleet.Decide(r.Input)
		if len(d.Start) > 0 || (d.Outcome == fleet.Done && r.atWork == 0) {
			d = r.decideAfresh(ctx, d)
		}
		if ctx.Err() == nil && len(d.Start)+len(d.Verify) > 0 {
			if err := r.carryOut(ctx, d); err != nil {
				return d, err
			}
			continue
		}
		r.Show(d)
		givesUp := !d.MayChange || !time.Now().Add(d.Left).Before(deadline)
		if r.atWork == 0 && (givesUp || ctx.Err() != nil) {
			return d, context.Cause(ctx)
		}
		began := time.Now()
		upgrading := r.isUpgrading()
		r.awaitChange(looking, tick.C, d)
		if upgrading && r.Wait > 0 {
			deadline = deadline.Add(time.Since(began)) // Work is no waiting.
		}
	}
}

// awaitChange returns when it is time to decide again. A decision goes over all clusters, so the answers to
// many looks share one: it comes after the last of them, or at the next tick.
func (r *Runner) awaitChange(ctx context.Context, tick <-chan time.Time, d fleet.Decision) {
	for {
		select {
		case change := <-r.changes:
			change()
			return
		case <-tick:
			r.refresh(ctx, d)
			return
		case a := <-r.answers:
			r.unanswered--
			r.seeLater(ctx, a.contextName, a.number, a.sight)
			if r.unanswered == 0 {
				return
			}
		}
	}
}

// decideAfresh looks again at the clusters that a start or a success rests on. One may have been rolled back a moment ago.
func (r *Runner) decideAfresh(ctx context.Context, d fleet.Decision) fleet.Decision {
	last := len(r.Waves) - 1
	if len(d.Start) > 0 {
		last = r.Waves.Of(d.Start[0])
	}
	stale := slices.DeleteFunc(r.Waves[:last+1].Contexts(), func(name string) bool {
		return r.Known[name].ByRecord(r.To) != fleet.Done || time.Since(r.looks[name].at) < freshEnough
	})
	for i, sight := range r.lookAtAll(ctx, stale) {
		r.seeLater(ctx, stale[i], r.looks[stale[i]].number, sight)
	}
	return fleet.Decide(r.Input)
}

func (r *Runner) isUpgrading() bool {
	for _, k := range r.Known {
		if k.IsUpgrading() {
			return true
		}
	}
	return false
}

func (r *Runner) carryOut(ctx context.Context, d fleet.Decision) error {
	if await := r.AwaitTurn; await != nil {
		r.AwaitTurn = nil
		err := await(ctx)
		r.Survey(ctx) // Others have had their turns meanwhile.
		return err
	}
	for _, name := range d.Start {
		r.setAttempt(name, &fleet.Attempt{Retries: r.Known[name].ByRecord(r.To) == fleet.Failed})
		open := r.Known[name].Record.Upgrade
		r.launch(func() func() {
			ending := r.Launcher.Upgrade(ctx, name, open)
			sight := r.lookAfter(ctx, name)
			return func() {
				r.Endings[name] = ending
				r.setAttempt(name, &fleet.Attempt{Ended: ending.State, Why: ending.Why})
				r.see(name, sight)
			}
		})
	}
	for _, key := range d.Verify {
		r.Verdicts[key] = fleet.Verdict{AtWork: true}
		r.launch(func() func() {
			r.checks <- struct{}{}
			ending := r.Launcher.Verify(ctx, key.Context)
			<-r.checks
			return func() {
				r.Verdicts[key] = fleet.Verdict{Failure: ending.Why}
				ending.Edits = r.Endings[key.Context].Edits
				ending.Warnings = r.Endings[key.Context].Warnings
				r.Endings[key.Context] = ending
			}
		})
	}
	return nil
}

// lookAfter reads what a command has left, even if a signal has ended that.
func (r *Runner) lookAfter(ctx context.Context, name string) fleet.Sight {
	if ctx.Err() == nil {
		return r.Look(ctx, name)
	}
	briefly, cancel := context.WithTimeout(context.WithoutCancel(ctx), shortPause)
	defer cancel()
	return r.Look(briefly, name)
}

func (r *Runner) launch(work func() (change func())) {
	r.atWork++
	go func() {
		change := work()
		r.changes <- func() {
			r.atWork--
			r.lastBusy = time.Now()
			change()
		}
	}()
}

// refresh looks again at the clusters whose time has come. None waits for another, so a silent one delays nothing.
func (r *Runner) refresh(ctx context.Context, d fleet.Decision) {
	if r.atWork == 0 && time.Since(r.lastBusy) > verdictLifetime {
		clear(r.Verdicts) // What starts after a wait needs new ones.
	}
	if r.Role == fleet.Member && r.atWork > 0 {
		return
	}
	for name, last := range r.looks {
		if last.open || time.Since(last.at) < r.pauseFor(r.Known[name], d) {
			continue
		}
		last.open = true
		r.looks[name] = last
		r.unanswered++
		go func() {
			sight := r.Look(ctx, name)
			select {
			case r.answers <- answer{contextName: name, number: last.number, sight: sight}:
			case <-ctx.Done():
			}
		}()
	}
}

func (r *Runner) pauseFor(k fleet.Knowledge, d fleet.Decision) time.Duration {
	own := k.IsUpgrading()
	state := k.ByRecord(r.To)
	soakEnds := state == fleet.Done && d.Left > 0 && d.Left <= 2*longPause
	if (own && r.Live) || (!own && state == fleet.Running) || state == fleet.Held || soakEnds {
		return shortPause
	}
	return longPause
}

func (r *Runner) seeLater(ctx context.Context, name string, number int, sight fleet.Sight) {
	if r.looks[name].number != number || ctx.Err() != nil {
		return
	}
	if r.Known[name].IsOutdated(r.To, sight) {
		r.setAttempt(name, nil)
		delete(r.Endings, name)
	}
	r.see(name, sight)
}
