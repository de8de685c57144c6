// Package console writes a program's own output so that a reader who has stopped reading holds nothing else up.
package console

import (
	"bytes"
	"context"
	"io"
	"sync"
	"sync/atomic"
	"time"
)

// Queue does writes in order, on a goroutine of its own. The zero value is ready to use.
type Queue struct {
	mu      sync.Mutex
	pending []func()
	working bool
	failed  map[io.Writer]error

	stalled atomic.Bool // a wait has run out, and the queue has not got that far since
}

func (q *Queue) add(task func()) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.pending = append(q.pending, task)
	if !q.working {
		q.working = true
		go q.work()
	}
}

func (q *Queue) work() {
	for {
		q.mu.Lock()
		tasks := q.pending
		q.pending = nil
		q.working = len(tasks) > 0
		q.mu.Unlock()
		if len(tasks) == 0 {
			return
		}
		for _, task := range tasks {
			task()
		}
	}
}

type writer struct {
	queue  *Queue
	stream io.Writer
}

// Writer returns a writer to stream that never blocks and never fails. [Queue.Err] has its failure.
func (q *Queue) Writer(stream io.Writer) io.Writer { return writer{q, stream} }

func (w writer) Write(p []byte) (int, error) {
	q := w.queue
	data := bytes.Clone(p)
	q.add(func() {
		if _, err := w.stream.Write(data); err != nil {
			q.mu.Lock()
			defer q.mu.Unlock()
			if q.failed == nil {
				q.failed = map[io.Writer]error{}
			}
			q.failed[w.stream] = err
		}
	})
	return len(p), nil
}

// Err is the last failure of a write to stream.
func (q *Queue) Err(stream io.Writer) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.failed[stream]
}

// After holds later writes back until done is closed, as while another process has output left for the same streams.
func (q *Queue) After(done <-chan struct{}) { q.add(func() { <-done }) }

// Reached is closed once all earlier writes are done.
func (q *Queue) Reached() <-chan struct{} {
	reached := make(chan struct{})
	q.add(func() {
		q.stalled.Store(false)
		close(reached)
	})
	return reached
}

// Flush waits until all earlier writes are done, or ctx ends. It reports whether they are done.
func (q *Queue) Flush(ctx context.Context) bool {
	select {
	case <-q.Reached():
		return true
	case <-ctx.Done():
		return false
	}
}

// FlushBriefly is Flush for when order is only a courtesy. It does not wait again for a reader who is still stalled.
func (q *Queue) FlushBriefly(ctx context.Context) {
	if !q.stalled.Swap(true) {
		ctx, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		q.Flush(ctx)
	}
}
