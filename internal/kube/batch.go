package kube

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/step-upgrade/step/internal/change"
	"github.com/step-upgrade/step/internal/clock"
	"github.com/step-upgrade/step/internal/progress"
	"github.com/step-upgrade/step/internal/prose"
)

// This file works on many objects at once.

const (
	parallelRequests = 48
	// FirstReport is how long work goes on before the log says how far it is.
	FirstReport = 3 * time.Second
	// MaxListed is how many objects a message names.
	MaxListed   = 20
	maxFailures = 100
)

// Parallel calls work for each index, with as many requests in flight as suit one API server.
func Parallel(n int, work func(i int)) { InWorkers(parallelRequests, n, work) }

// InWorkers is [Parallel] with another limit. Each worker takes many indexes, as a new goroutine would have to grow its stack again.
func InWorkers(limit, n int, work func(i int)) {
	var next atomic.Int64
	var workers sync.WaitGroup
	for range min(n, limit) {
		workers.Go(func() {
			for i := int(next.Add(1)) - 1; i < n; i = int(next.Add(1)) - 1 {
				work(i)
			}
		})
	}
	workers.Wait()
}

// Each does something to each of some objects, in parallel. Where that takes long, or they are many, it says how many are done.
// Its error names those that failed.
func Each[T interface{ Ref() Ref }](ctx context.Context, n *Notices, done change.Verb, objects []T, work func(context.Context, T) error) error {
	var count atomic.Int64
	report := func() { n.Emit(progress.Counted{What: string(done), Done: int(count.Load()), Total: len(objects)}) }
	reporting, stop := context.WithCancel(ctx)
	var reporter sync.WaitGroup
	reporter.Go(func() {
		for clock.Sleep(reporting, FirstReport) == nil {
			report()
		}
	})
	errs := make([]error, len(objects))
	Parallel(len(objects), func(i int) {
		if ctx.Err() != nil {
			return
		}
		errs[i] = work(n.About(ctx, objects[i].Ref(), false), objects[i])
		if errs[i] == nil {
			count.Add(1)
		}
	})
	stop()
	reporter.Wait()
	if len(objects) > MaxListed {
		report()
	}
	var lines []string
	for i, err := range errs {
		if err != nil && (ctx.Err() == nil || statusCode(err) != 0) {
			lines = append(lines, fmt.Sprintf("%s: %v", objects[i].Ref(), err))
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
	return fmt.Errorf("%w\n%s", headline, strings.Join(prose.FirstFew(lines, maxFailures), "\n"))
}

// Abandonable runs work that takes no context, and writes nothing to the cluster.
func Abandonable[T any](ctx context.Context, work func() (T, error)) (T, error) {
	type answer struct {
		result T
		err    error
	}
	answered := make(chan answer, 1)
	go func() {
		result, err := work()
		answered <- answer{result, err}
	}()
	select {
	case a := <-answered:
		return a.result, a.err
	case <-ctx.Done():
		var none T
		return none, context.Cause(ctx)
	}
}
