package fleet

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/prose"
	"github.com/step-upgrade/step/internal/version"
)

// This file has the one decision that serves the local runner, and the gates and jobs of a CI system.

// maxNamed is how many clusters a message names in one list.
const maxNamed = 5

// Role is what a command asks of the decision.
type Role int

// The roles.
const (
	// Observer starts nothing and verifies nothing.
	Observer Role = iota
	// Runner upgrades the whole fleet.
	Runner
	// Gate asks whether the last of the waves opens.
	Gate
	// Member is the job of one cluster of the last wave. Its CI system has run the gate, and keeps to atOnce.
	Member
)

// Verdict is what step verify has said of a cluster.
type Verdict struct {
	AtWork bool
	// Failure is why it has not passed.
	Failure string
}

// Verified names a verdict. Each wave needs its own of all earlier clusters.
type Verified struct{ ForWave, Context string }

// Input is all that the decision goes by.
type Input struct {
	Waves Waves
	To    version.Target
	Role  Role
	// Own and Actor are the context and the CI run of a member.
	Own      string
	Actor    checkpoint.Actor
	Known    map[string]Knowledge
	Verdicts map[Verified]Verdict
}

// Decision is where the fleet stands, and what to do now.
type Decision struct {
	// Clusters has only its own for a member.
	Clusters []Cluster
	Start    []string
	Verify   []Verified
	// Outcome is as for [Worst], of the clusters that the role is about.
	Outcome State
	// Why says what keeps clusters from starting, if anything does.
	Why string
	// MayChange is set if waiting can help. It takes at least Left.
	MayChange bool
	Left      time.Duration
}

type decider struct {
	Input
	Decision
	// byWave are parts of Clusters.
	byWave [][]Cluster
}

// Decide is a pure function.
func Decide(in Input) Decision {
	d := &decider{Input: in}
	d.Clusters = make([]Cluster, 0, len(in.Known))
	for _, w := range in.Waves {
		for _, context := range w.Contexts {
			c := Cluster{Context: context, Wave: w.Name, Knowledge: in.Known[context]}
			c.State, c.Why = c.state(in.To)
			d.Clusters = append(d.Clusters, c)
		}
	}
	rest := d.Clusters
	for _, w := range in.Waves {
		d.byWave = append(d.byWave, rest[:len(w.Contexts)])
		rest = rest[len(w.Contexts):]
	}
	switch in.Role {
	case Gate:
		d.decideGate()
	case Member:
		d.decideMember()
	case Runner, Observer:
		d.decideFleet()
	}
	return d.Decision
}

func (d *decider) decideFleet() {
	for i := range d.Waves {
		candidates := d.candidates(i)
		if len(candidates) == 0 && !slices.ContainsFunc(d.byWave[i], isUnderWay) {
			continue
		}
		if len(candidates) == 0 {
			d.MayChange = true
		} else if d.opens(i) {
			d.start(i, candidates)
		}
		break
	}
	d.Outcome = Worst(d.Clusters)
	d.MayChange = d.MayChange || len(named(d.Clusters, Running)) > 0
}

func (d *decider) decideGate() {
	d.Outcome = Pending
	if d.opens(len(d.Waves) - 1) {
		d.Outcome = Done
	}
}

func (d *decider) decideMember() {
	last := len(d.Waves) - 1
	own := d.byWave[last][slices.Index(d.Waves[last].Contexts, d.Own)]
	if d.wants(own) && d.opens(last) {
		d.start(last, []Cluster{own})
	}
	if d.Why != "" {
		// The same CI run has a job for each cluster that an earlier one has left failed.
		d.MayChange = d.MayChange || slices.ContainsFunc(d.byWave[last], func(c Cluster) bool {
			return c.State == Failed && c.Record != nil && c.lastEvent().By.String() != d.Actor.String()
		})
	}
	d.Clusters = []Cluster{own}
	d.Outcome = Worst(d.Clusters)
}

func isUnderWay(c Cluster) bool { return c.State == Running || c.State == Held || c.State == Pending }

func isHalfway(c Cluster) bool { return c.State == Running || c.State == Failed }

// wants reports a cluster to which this runner has yet to give a command. That is so even for one that another runner seems to work on, as that may be dead.
func (d *decider) wants(c Cluster) bool {
	if d.Role == Observer {
		return c.State == Pending
	}
	return c.Attempt == nil && (isUnderWay(c) || c.State == Failed)
}

// candidates lists those of a wave, with the ones first that are halfway.
func (d *decider) candidates(wave int) []Cluster {
	var halfway, fresh []Cluster
	for _, c := range d.byWave[wave] {
		switch {
		case !d.wants(c):
		case isHalfway(c):
			halfway = append(halfway, c)
		default:
			fresh = append(fresh, c)
		}
	}
	return append(halfway, fresh...)
}

// start fills the free slots. Past mayFail, only what has failed is tried again.
func (d *decider) start(wave int, candidates []Cluster) {
	free := d.Waves[wave].AtOnce - len(named(d.byWave[wave], Running))
	firstFresh := slices.IndexFunc(candidates, func(c Cluster) bool { return !isHalfway(c) })
	for i, c := range candidates {
		switch {
		case i == firstFresh && d.isOverBudget(wave):
			return
		case d.Role == Observer:
		case c.State == Running || d.Role == Member:
			d.Start = append(d.Start, c.Context)
		case free > 0:
			free--
			d.Start = append(d.Start, c.Context)
		}
	}
	d.MayChange = true
}

// isOverBudget also notes that as the reason why nothing more starts.
func (d *decider) isOverBudget(wave int) bool {
	w := d.Waves[wave]
	counted := slices.DeleteFunc(slices.Clone(d.byWave[wave]), func(c Cluster) bool { return !c.counts() })
	if len(counted) <= w.MayFail {
		return false
	}
	d.Outcome = Worst(counted)
	d.Why = fmt.Sprintf("no more clusters start, as %s has mayFail %d, and %s", w.Name, w.MayFail, Tell(counted))
	lasting := slices.DeleteFunc(counted, func(c Cluster) bool {
		return c.State == Running || (c.State == Unreachable && c.Answered && c.Record == nil)
	})
	d.MayChange = len(lasting) <= w.MayFail
	return true
}

// opens reports whether a wave may start. If not, it notes why.
func (d *decider) opens(wave int) bool {
	for earlier := range wave {
		if d.isOverBudget(earlier) {
			return false
		}
	}
	name := d.Waves[wave].Name
	before := slices.Concat(d.byWave[:wave]...)
	if unfinished := slices.DeleteFunc(before, func(c Cluster) bool { return !isUnderWay(c) }); len(unfinished) > 0 {
		return d.waitf("%s waits, as %s", name, Tell(unfinished))
	}
	for earlier, w := range d.Waves[:wave] {
		for _, c := range d.byWave[earlier] {
			if c.State == Done && c.soakLeft(w.Soak) > d.Left {
				d.Left = c.soakLeft(w.Soak)
				d.waitf("%s waits for the soak of %s, until %s", name, w.Name, c.Now.Add(d.Left).UTC().Format(time.RFC3339))
			}
		}
	}
	return d.Left == 0 && (d.Role == Observer || d.Role == Member || d.areVerified(wave))
}

// areVerified asks for the verdicts that a wave still lacks. A cluster that does not pass is held.
func (d *decider) areVerified(wave int) bool {
	name := d.Waves[wave].Name
	var failing []string
	atWork := false
	for _, clusters := range d.byWave[:wave] {
		for i := range clusters {
			c := &clusters[i]
			key := Verified{ForWave: name, Context: c.Context}
			switch verdict, asked := d.Verdicts[key]; {
			case c.State != Done:
			case !asked:
				d.Verify = append(d.Verify, key)
				atWork = true
			case verdict.Failure != "":
				c.State = Held
				c.Why = "does not pass step verify: " + verdict.Failure
				failing = append(failing, c.Context)
			default:
				atWork = atWork || verdict.AtWork
			}
		}
	}
	switch {
	case failing != nil:
		return d.waitf("%s waits, as step verify fails on %s", name, prose.List(failing, maxNamed))
	case atWork:
		return d.waitf("%s waits for step verify", name)
	}
	return true
}

// waitf returns false.
func (d *decider) waitf(format string, args ...any) bool {
	d.Why = fmt.Sprintf(format, args...)
	d.MayChange = true
	return false
}

func named(clusters []Cluster, state State) (names []string) {
	for _, c := range clusters {
		if c.State == state {
			names = append(names, c.Context)
		}
	}
	return names
}

// Tell names the clusters that are not done, by their states.
func Tell(clusters []Cluster) string {
	var parts []string
	for _, phrase := range []struct {
		state     State
		one, many string
	}{
		{Failed, "has failed", "have failed"},
		{RolledBack, "was rolled back", "were rolled back"},
		{Unreachable, "cannot be reached", "cannot be reached"},
		{Held, "is held", "are held"},
		{Running, "is running", "are running"},
		{Pending, "is pending", "are pending"},
	} {
		switch names := named(clusters, phrase.state); len(names) {
		case 0:
		case 1:
			parts = append(parts, names[0]+" "+phrase.one)
		default:
			parts = append(parts, prose.List(names, maxNamed)+" "+phrase.many)
		}
	}
	return strings.Join(parts, "; ")
}
