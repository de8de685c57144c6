package plan

import (
	"slices"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/steps"
	"github.com/step-upgrade/step/internal/version"
)

// Verb is a command that runs steps.
type Verb string

// The verbs: one stage, or all three.
const (
	Prepare Verb = Verb(steps.Prepare)
	Migrate Verb = Verb(steps.Migrate)
	Apply   Verb = Verb(steps.Apply)
	Upgrade Verb = "upgrade"
)

func (v Verb) covers(stage steps.Stage) bool { return v == Upgrade || v == Verb(stage) }

// Request is what a person or a pipeline asked for.
type Request struct {
	Verb        Verb
	To          version.Target // a zero Version asks for the default
	Install     bool
	Resume      bool
	Skip        []steps.ID
	Reason      string
	ClusterName string
}

// Command is the command that makes this request, for a target.
func (r Request) Command(to version.Target) Command {
	c := toward(r.Verb, to)
	if r.Install {
		c = append(c, "--install")
	}
	if r.Resume {
		c = append(c, "--resume")
	}
	return r.withSkips(c)
}

func (r Request) withSkips(c Command) Command {
	for _, id := range r.Skip {
		c = append(c, "--skip", string(id))
	}
	if r.Reason != "" && !slices.Contains(c, "--reason") {
		c = append(c, "--reason", r.Reason)
	}
	return c
}

// Carry adds the request's skips, while they are not on record, to the offered commands
// that go to its release. Pasting one must not run a step that was opted out of.
func (r Request) Carry(ways []Way, record *checkpoint.Record) {
	to, u := r.To.Version, record.Upgrade
	if to.IsZero() && u != nil {
		to = u.To.Version
	}
	if !slices.ContainsFunc(r.Skip, func(id steps.ID) bool {
		return u == nil || u.To.Version.Release() != to.Release() || u.Step(id) == nil || !u.Step(id).State.Settled()
	}) {
		return
	}
	for _, way := range ways {
		for i, c := range way.Commands {
			if len(c) < 3 || c[1] != "--to" || slices.Contains(c, "--skip") {
				continue
			}
			if v, _ := version.Parse(c[2]); to.IsZero() || v.Release() == to.Release() {
				way.Commands[i] = r.withSkips(slices.Clone(c))
			}
		}
	}
}
