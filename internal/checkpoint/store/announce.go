package store

import (
	"context"
	"crypto/sha256"
	"fmt"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/progress"
)

// maxMessage is the API server's limit on the message of an Event.
const maxMessage = 1024

// Announcer repeats history as Kubernetes Events. It works in the background and tries each once, so that no checkpoint waits for it.
type Announcer struct {
	client   typedcorev1.EventsGetter
	progress progress.Sink
	ctx      context.Context
	stop     context.CancelFunc

	mu   sync.Mutex
	last chan struct{} // closed once the latest Event has been tried
	tell sync.Once
}

// Announce has the store announce the history that it writes from now on. Close the announcer when done.
func (s *ConfigMapStore) Announce(sink progress.Sink) *Announcer {
	a := &Announcer{client: s.client, progress: sink, last: make(chan struct{})}
	a.ctx, a.stop = context.WithCancel(context.Background())
	close(a.last)
	s.announcer = a
	return a
}

// add takes the event of that number in a record's history.
func (a *Announcer) add(record *corev1.ConfigMap, number int, e checkpoint.Event) {
	event := eventFor(record, number, e)
	a.mu.Lock()
	defer a.mu.Unlock()
	before := a.last
	done := make(chan struct{})
	a.last = done
	go func() {
		defer close(done)
		<-before
		// There is no deadline, as one that passes would close the connection that the record's writes share.
		_, err := a.client.Events(event.Namespace).Create(a.ctx, event, metav1.CreateOptions{FieldManager: fieldManager})
		if apierrors.IsForbidden(err) {
			a.stop()
			a.tell.Do(func() { a.progress.Emit(progress.NoEvents{Namespace: event.Namespace}) })
		}
	}()
}

// Close gives the Events that are left a little time.
func (a *Announcer) Close(patience time.Duration) {
	a.mu.Lock()
	last := a.last
	a.mu.Unlock()
	select {
	case <-last:
	case <-time.After(patience):
	}
	a.stop()
}

// eventFor has a name that every runner gives to that event, so that none is there twice.
func eventFor(record *corev1.ConfigMap, number int, e checkpoint.Event) *corev1.Event {
	message := strings.TrimSpace(fmt.Sprintf("%s %s %s", e.Kind, e.Target.Version, e.By.WholePhrase()))
	if details := e.Details(); details != "" {
		message += ": " + details
	}
	message = strings.Join(strings.Fields(message), " ")
	event := &corev1.Event{
		ObjectMeta: metav1.ObjectMeta{
			Name:      fmt.Sprintf("%s.%06d.%.4x", record.Name, number, sha256.Sum256(fmt.Append(nil, record.UID, e.At.Unix(), message))),
			Namespace: record.Namespace, Labels: map[string]string{RecordLabel: record.Labels[RecordLabel]},
		},
		InvolvedObject: corev1.ObjectReference{APIVersion: "v1", Kind: "ConfigMap", Namespace: record.Namespace, Name: record.Name, UID: record.UID},
		Type:           corev1.EventTypeNormal, Message: strings.ToValidUTF8(message[:min(len(message), maxMessage)], ""),
		Source: corev1.EventSource{Component: fieldManager}, ReportingController: fieldManager,
		FirstTimestamp: metav1.NewTime(e.At), LastTimestamp: metav1.NewTime(e.At), Count: 1,
	}
	for word := range strings.FieldsFuncSeq(string(e.Kind), func(r rune) bool { return r == '-' }) {
		event.Reason += strings.ToUpper(word[:1]) + word[1:]
	}
	if e.Kind == checkpoint.EventFailed || e.Kind == checkpoint.EventInterrupted || e.Kind == checkpoint.EventTookOver {
		event.Type = corev1.EventTypeWarning
	}
	return event
}
