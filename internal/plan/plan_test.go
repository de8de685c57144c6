package plan_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/plan"
	"github.com/step-upgrade/step/internal/steps"
	"github.com/step-upgrade/step/internal/version"
)

func must[T version.Target | version.Range](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func target(text string) version.Target { return must(version.ParseTarget(text)) }

func applied(name steps.Component, text string, terms steps.Terms) *checkpoint.Record {
	r := checkpoint.New(name)
	r.Applied = &checkpoint.Applied{Target: target(text), Terms: terms}
	return r
}

func TestPaths(t *testing.T) {
	tree := &steps.Tree{Settings: &steps.Settings{}}
	for _, folder := range []string{"1.1", "1.2", "1.3 >=1.2.4", "1.5 >=1.3", "2.0", "2.2", "4.0 v9"} {
		name, from, _ := strings.Cut(folder, " ")
		release := &steps.Folder{Version: target(name).Version.Release()}
		if from != "" {
			release.From = must(version.ParseRange(from))
		}
		tree.Folders = append(tree.Folders, release)
	}
	for move, want := range map[string]string{
		"1.1.2 1.1.3":      "allowed",
		"1.1.2 1.2.7":      "allowed",
		"1.2.0-rc.1 1.2.0": "allowed",
		"1.3 1.5":          "allowed",
		"1.5 2.0":          "allowed",
		"1.1.2 1.1.1":      "downgrade",
		"1.2 1.3":          "no-path v1.2.4 v1.3.0",
		"1.3 2.0":          "no-path v1.5.0 v2.0.0",
		"1.0 1.5.1":        "no-path v1.1.0 v1.2.4 v1.3.0 v1.5.1",
		"2.0 2.2":          "no-path v2.1.0 v2.2.0",
		"2.2 4.0":          "no-path",
	} {
		from, to, _ := strings.Cut(move, " ")
		in := plan.Input{
			Tree:    tree,
			Release: &steps.Release{Folder: tree.Folder(target(to).Version.Release())},
			Record:  applied("app", from, steps.Terms{}),
		}
		_, err := plan.Decide(in, plan.Request{Verb: plan.Upgrade, To: target(to)})
		got := "allowed"
		if refusal, refused := errors.AsType[*plan.Refusal](err); refused {
			got = string(refusal.Cause)
			for _, command := range refusal.Offers[0].Commands {
				if command := command.Args(); command[0] == "upgrade" {
					got += " " + command[2]
				}
			}
		} else if err != nil {
			got = err.Error()
		}
		if got != want {
			t.Errorf("%s: %s, want %s", move, got, want)
		}
	}
}

func TestARouteMayBeLong(t *testing.T) {
	tree := &steps.Tree{Settings: &steps.Settings{}}
	for minor := range 201 {
		tree.Folders = append(tree.Folders, &steps.Folder{Version: version.Release{Major: 1, Minor: minor}})
	}
	_, err := plan.Decide(plan.Input{Tree: tree, Record: applied("app", "1.0", steps.Terms{})}, plan.Request{Verb: plan.Upgrade, To: target("1.200")})
	if refusal, refused := errors.AsType[*plan.Refusal](err); !refused || len(refusal.Offers[0].Commands) != 200 {
		t.Fatalf("got %+v", err)
	}
}

func TestJudge(t *testing.T) {
	requires := func(name steps.Component, text string) steps.Terms {
		return steps.Terms{Requires: map[steps.Component]version.Range{name: must(version.ParseRange(text))}}
	}
	peer := func(now steps.Terms, next *checkpoint.Upgrade) *checkpoint.Record {
		r := applied("peer", "1.0", now)
		r.Upgrade = next
		if next != nil {
			next.ID = "theirs"
			next.To = target("1.1")
		}
		return r
	}
	none := steps.Terms{}
	one := steps.Terms{Contract: "c/1"}
	two := steps.Terms{Contract: "c/2"}
	for name, c := range map[string]struct {
		own  steps.Terms
		peer *checkpoint.Record
		want string // what it relies on, or "held"
	}{
		"another family":           {two, peer(steps.Terms{Contract: "d/1"}, nil), "[]"},
		"another contract":         {two, peer(one, nil), "held"},
		"it accepts ours":          {two, peer(steps.Terms{Contract: "c/1", Accepts: []steps.Contract{"c/2"}}, nil), "[]"},
		"we accept its":            {steps.Terms{Contract: "c/2", Accepts: []steps.Contract{"c/1"}}, peer(one, nil), "[]"},
		"it is still preparing":    {two, peer(one, &checkpoint.Upgrade{Terms: two}), "held"},
		"it is prepared":           {two, peer(one, &checkpoint.Upgrade{Terms: two, Gate: checkpoint.GatePublished}), "[theirs]"},
		"it is aborting":           {two, peer(one, &checkpoint.Upgrade{Terms: two, Gate: checkpoint.GatePublished, Aborting: true}), "held"},
		"it is prepared to leave":  {one, peer(one, &checkpoint.Upgrade{Terms: two, Gate: checkpoint.GatePublished}), "held"},
		"only prepared to meet it": {requires("peer", ">=1.1"), peer(none, &checkpoint.Upgrade{Gate: checkpoint.GatePublished}), "held"},
		"it is leaving our range":  {requires("peer", "1.0"), peer(none, &checkpoint.Upgrade{Gate: checkpoint.GateClaimed}), "held"},
		"we would leave its range": {none, peer(requires("app", "<1.1"), nil), "held"},
		"we approach its range":    {none, peer(requires("app", ">=1.3"), nil), "[]"},
		"it requires someone else": {none, peer(requires("other", ">=9"), nil), "[]"},
		"no cluster to ask":        {requires(steps.Kubernetes, ">=1"), peer(none, nil), "held"},
	} {
		relies, hold := plan.Judge(applied("app", "1.0", none), &checkpoint.Upgrade{
			To:    target("1.1"),
			Terms: c.own,
		}, plan.World{Peers: []*checkpoint.Record{c.peer}})
		got := fmt.Sprint(relies)
		if hold != nil {
			got = "held"
		}
		if got != c.want {
			t.Errorf("%s: %s, want %s", name, got, c.want)
		}
	}
}
