package oci

import (
	"cmp"
	"context"
	"errors"
	"io"
	"sync/atomic"
	"time"

	"github.com/step-upgrade/step/internal/clock"
	"github.com/step-upgrade/step/internal/progress"
)

// This file moves one blob, and says how far all of them have got.

const (
	blobTries     = 5
	firstPause    = 500 * time.Millisecond
	meterInterval = 2 * time.Second
)

// meter counts the bytes that are where they belong.
type meter struct {
	done atomic.Int64
	stop context.CancelFunc
}

func (c *Client) startMeter(blobs []Blob) *meter {
	var total int64
	for _, b := range blobs {
		total += b.Size
	}
	ctx, cancel := context.WithCancel(context.Background())
	m := &meter{stop: cancel}
	go func() {
		for clock.Sleep(ctx, meterInterval) == nil {
			c.progress.Emit(progress.Copying{Done: min(m.done.Load(), total), Total: total})
		}
	}()
	return m
}

// meteredReader is read by the transport's own goroutine. It keeps the source's error, which the destination would reword.
type meteredReader struct {
	io.Reader
	meter   *meter
	count   atomic.Int64
	failure atomic.Pointer[error]
}

func (r *meteredReader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	r.count.Add(int64(n))
	r.meter.done.Add(int64(n))
	if err != nil && !errors.Is(err, io.EOF) {
		r.failure.Store(&err)
	}
	return n, err
}

// stream hands a blob's content to put. It starts again after a failure that may pass.
func (c *Client) stream(ctx context.Context, b Blob, m *meter, put func(io.Reader) error) error {
	pause := firstPause
	for tries := 1; ; tries++ {
		err := streamOnce(ctx, b, m, put)
		if err == nil || ctx.Err() != nil || tries == blobTries || !mayPass(err) {
			return err
		}
		failure, _ := errors.AsType[*Error](Explain("a registry", err))
		c.progress.Emit(progress.RegistryRetry{Host: failure.What, Why: failure.Why(), In: pause})
		if err := clock.Sleep(ctx, pause); err != nil {
			return err
		}
		pause *= 2
	}
}

func streamOnce(ctx context.Context, b Blob, m *meter, put func(io.Reader) error) error {
	name := cmp.Or(b.Of, "a blob")
	source, err := b.Open(ctx)
	if err != nil {
		return Explain(name, err)
	}
	defer source.Close()
	r := &meteredReader{Reader: source, meter: m}
	err = put(r)
	if err != nil {
		m.done.Add(-r.count.Load())
	}
	if failure := r.failure.Load(); failure != nil {
		return Explain(name, *failure)
	}
	return err
}
