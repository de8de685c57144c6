package wait

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/client-go/rest"

	"github.com/step-upgrade/step/internal/kube"
)

// fadingServer has a watch that delivers what the test writes to it, and never ends by itself.
type fadingServer struct {
	lists  int
	events chan io.Writer
}

func (s *fadingServer) RoundTrip(r *http.Request) (*http.Response, error) {
	answer := &http.Response{StatusCode: http.StatusOK, Header: http.Header{"Content-Type": {"application/json"}}}
	if !r.URL.Query().Has("watch") {
		s.lists++
		answer.Body = io.NopCloser(strings.NewReader(`{"apiVersion": "v1", "kind": "ConfigMapList", "items": []}`))
		return answer, nil
	}
	stream, events := io.Pipe()
	context.AfterFunc(r.Context(), func() { events.CloseWithError(r.Context().Err()) })
	s.events <- events
	answer.Body = stream
	return answer, nil
}

func TestObjectsAreListedAgainOnlyOnceTheirWatchHasGoneSilent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := &fadingServer{events: make(chan io.Writer, 2)}
		client, err := kube.NewClient(&rest.Config{Host: "https://cluster.example", QPS: -1}, server)
		if err != nil {
			t.Fatal(err)
		}
		w := NewWatch(t.Context(), client)
		defer w.Stop()
		lookAfter := func(pause time.Duration, objects, lists int) {
			t.Helper()
			time.Sleep(pause)
			w.looks++
			found, err := w.List(t.Context(), kube.ConfigMaps(), "shop", "")
			if err != nil || len(found) != objects || server.lists != lists {
				t.Fatalf("got %d objects after %d lists, and %v; want %d after %d", len(found), server.lists, err, objects, lists)
			}
		}

		lookAfter(0, 0, 1)
		events := <-server.events
		for made := 1; made <= 10; made++ {
			fmt.Fprintf(events, `{"type": "ADDED", "object": {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "c%d"}}}`, made)
			lookAfter(firstLease-time.Second, made, 1)
		}
		lookAfter(2*time.Second, 0, 2)
	})
}
