package kind

import (
	"context"
	"errors"

	"github.com/step-upgrade/step/internal/change"
	"github.com/step-upgrade/step/internal/kind/driver"
	"github.com/step-upgrade/step/internal/steps"
)

// off is the driver of the steps that are turned off. Only an undo or a down step can come to be run, if its other half has run with other values.
type off struct{}

var errOff = errors.New("the values that it uses are not set; give the values that the upgrade had")

// Check implements [driver.Driver].
func (off) Check(*steps.Release, []steps.Step) error { return nil }

// Preflight implements [driver.Driver].
func (off) Preflight(_ context.Context, list []driver.Attempt) (findings []steps.Finding, _ error) {
	for _, a := range list {
		if a.Upgrade != nil {
			findings = append(findings, steps.Finding{Problem: &steps.Problem{Path: a.Step.Path, Text: "would fail: " + errOff.Error()}, Fatal: true})
		}
	}
	return findings, nil
}

// Run implements [driver.Driver].
func (off) Run(context.Context, driver.Attempt) driver.Result {
	return driver.Result{Failure: errOff, NotLaunched: true}
}

// Preview implements [driver.Driver].
func (off) Preview(context.Context, driver.Attempt) ([]change.Change, error) { return nil, errOff }
