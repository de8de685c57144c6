package kind

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/rs/zerolog"

	"github.com/step-upgrade/step/internal/change"
	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/kind/driver"
	"github.com/step-upgrade/step/internal/kube/pods"
	"github.com/step-upgrade/step/internal/kube/wait"
	"github.com/step-upgrade/step/internal/mask"
	"github.com/step-upgrade/step/internal/progress"
	"github.com/step-upgrade/step/internal/steps"
	"github.com/step-upgrade/step/test/harness"
)

const password = "correct-horse"

// talkative is a driver that repeats a Secret's value in all that it says.
type talkative struct{ *driver.Env }

func (talkative) problem() *steps.Problem {
	return &steps.Problem{Path: "a.yaml", Line: 3, Text: password}
}

func (d talkative) Check(*steps.Release, []steps.Step) error { return d.problem() }

func (d talkative) Preflight(context.Context, []driver.Attempt) ([]steps.Finding, error) {
	return []steps.Finding{{Problem: d.problem()}}, errors.New(password)
}

func (d talkative) Run(context.Context, driver.Attempt) driver.Result {
	named := change.Change{Object: change.Object{Kind: "Thing", Name: password}, Verb: change.Created}
	d.Changed(named)
	d.Warnf("%s", password)
	return driver.Result{
		Failure: &wait.Error{
			Cause: errors.New(password),
			Last:  []pods.LastLines{{Pod: password, Text: password + strings.Repeat(".", maxLogBytes-5)}},
		},
		Helm:     checkpoint.HelmRevision{Namespace: password, Release: password},
		Changes:  []change.Change{named},
		Renewals: []driver.Renewal{{Object: password}},
	}
}

func (talkative) Preview(context.Context, driver.Attempt) ([]change.Change, error) {
	return []change.Change{{Verb: change.Created, Reason: password, After: map[string]any{"url": "db://" + password}}}, nil
}

func TestNoDriverCanLetASecretOut(t *testing.T) {
	site := harness.NewSite(t)
	site.Write("v1.1/apply/10-a.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}")
	tree, err := steps.Open(site.Dir, &steps.Settings{})
	harness.Must(t, err)
	releases, err := tree.ReadAll()
	harness.Must(t, err)
	a := driver.Attempt{Release: releases[0], Step: releases[0].Steps[0]}

	var log bytes.Buffer
	s := New(driver.Options{Settings: tree.Settings}, progress.Log(zerolog.New(&log)), nil)
	s.env.Mask.LearnVariable("PASSWORD", password)
	s.drivers = []entry{{steps.Manifest, talkative{s.env}}}

	checked := s.Check(driver.Work{Release: a.Release, Steps: a.Release.Steps})
	findings, unchecked := s.Preflight(t.Context(), []driver.Attempt{a})
	preview, err := s.Preview(t.Context(), a)
	harness.Must(t, err)
	result := s.Run(t.Context(), a)
	for name, text := range map[string]string{
		"the check":   steps.ProblemsIn(checked)[0].Error(),
		"preflight":   fmt.Sprint(findings, unchecked),
		"the preview": fmt.Sprintf("%#v", preview),
		"the result":  fmt.Sprint(result.Failure, result.Helm, result.Changes, result.Renewals),
		"the log":     log.String(),
	} {
		// The last lines are cut in the middle of the value.
		if !strings.Contains(text, mask.Masked) || strings.Contains(text, "horse") {
			t.Errorf("%s: %.500s", name, text)
		}
	}
}
