package kube

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/step-upgrade/step/internal/clock"
	"github.com/step-upgrade/step/internal/progress"
)

// This file paces work that takes a while, and says how far it is.

const (
	firstPoll   = 50 * time.Millisecond
	longestPoll = 2 * time.Second
	firstReport = 3 * time.Second
	reportEvery = 15 * time.Second
	// MaxListed is how many objects a message names.
	MaxListed = 20
)

// Pace spaces the looks of one wait, and its reports.
type Pace struct {
	start         time.Time
	pause, report time.Duration
}

// NewPace begins a wait.
func NewPace() *Pace { return &Pace{start: time.Now(), pause: firstPoll, report: firstReport} }

// Waited is how long it has lasted.
func (p *Pace) Waited() time.Duration { return time.Since(p.start) }

// Due reports whether it is time to say again what is awaited.
func (p *Pace) Due() bool {
	due := p.Waited() >= p.report
	if due {
		p.report = p.Waited() + reportEvery
	}
	return due
}

// Rest pauses before the next look, or returns why ctx has ended.
func (p *Pace) Rest(ctx context.Context) error { return clock.Sleep(ctx, p.nextPause()) }

func (p *Pace) nextPause() time.Duration {
	defer func() { p.pause = min(p.pause*3/2, longestPoll) }()
	return p.pause
}

// Inspected is how many of the objects that a report names also have their pods looked at. Each costs a request,
// and where very many wait, they mostly share a cause.
func Inspected(waiting int) int {
	if waiting > MaxListed {
		return 1
	}
	return waiting
}

// Each does something to each of some objects, in parallel. Where that takes long, or they are many, it says how many are done.
// Its error names those that failed.
func (s *Session) Each(ctx context.Context, done string, objects []Ref, work func(ctx context.Context, i int) error) error {
	var count atomic.Int64
	report := func() { s.Emit(progress.Counted{What: done, Done: int(count.Load()), Total: len(objects)}) }
	reporting, stop := context.WithCancel(ctx)
	var reporter sync.WaitGroup
	reporter.Go(func() {
		for clock.Sleep(reporting, firstReport) == nil {
			report()
		}
	})
	errs := make([]error, len(objects))
	Parallel(len(objects), func(i int) {
		if ctx.Err() != nil {
			return
		}
		if errs[i] = work(s.About(ctx, objects[i], false), i); errs[i] == nil {
			count.Add(1)
		}
	})
	stop()
	if reporter.Wait(); len(objects) > MaxListed {
		report()
	}
	var lines []string
	for i, err := range errs {
		if err != nil && (ctx.Err() == nil || statusCode(err) != 0) {
			lines = append(lines, fmt.Sprintf("%s: %v", objects[i], err))
		}
	}
	return Failure(ctx, lines)
}

// Failure makes one error of a line for each object that failed, under the reason for which ctx has ended, if it has.
func Failure(ctx context.Context, lines []string) error {
	headline := fmt.Errorf("%d objects failed", len(lines))
	switch {
	case ctx.Err() != nil:
		headline = context.Cause(ctx)
	case len(lines) == 0:
		return nil
	case len(lines) == 1:
		return errors.New(lines[0])
	}
	if len(lines) > maxFailures {
		lines = append(lines[:maxFailures:maxFailures], fmt.Sprintf("and %d more", len(lines)-maxFailures))
	}
	return fmt.Errorf("%w\n%s", headline, strings.Join(lines, "\n"))
}

const maxFailures = 100
