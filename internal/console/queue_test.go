package console_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/step-upgrade/step/internal/console"
)

func TestWritesKeepTheirOrderBehindAStalledReader(t *testing.T) {
	var queue console.Queue
	var screen strings.Builder
	resumed := make(chan struct{})
	queue.After(resumed)
	for i := range 5 {
		fmt.Fprint(queue.Writer(&screen), i)
	}

	ended, cancel := context.WithCancel(t.Context())
	cancel()
	if queue.Flush(ended) {
		t.Error("the writes count as done while the reader is stalled")
	}
	close(resumed)
	if !queue.Flush(t.Context()) || screen.String() != "01234" {
		t.Errorf("the screen has %q", screen.String())
	}
}

func TestAStalledReaderIsWaitedForOnlyOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var queue console.Queue
		resumed := make(chan struct{})
		defer close(resumed)
		queue.After(resumed)
		start := time.Now()
		for range 3 {
			queue.FlushBriefly(t.Context())
		}
		if waited := time.Since(start); waited != time.Second {
			t.Errorf("waited %s", waited)
		}
	})
}

func TestAFailureIsKeptForItsStream(t *testing.T) {
	var queue console.Queue
	_, broken := io.Pipe()
	if err := broken.Close(); err != nil {
		t.Fatal(err)
	}
	if _, err := fmt.Fprint(queue.Writer(broken), "lost"); err != nil {
		t.Errorf("the write itself fails: %v", err)
	}
	queue.Flush(t.Context())
	if !errors.Is(queue.Err(broken), io.ErrClosedPipe) || queue.Err(io.Discard) != nil {
		t.Errorf("the broken stream has %v, and another %v", queue.Err(broken), queue.Err(io.Discard))
	}
}
