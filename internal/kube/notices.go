package kube

import (
	"context"
	"fmt"
	"regexp"
	"sync"

	"github.com/step-upgrade/step/internal/change"
	"github.com/step-upgrade/step/internal/progress"
)

// Notices tells a person each thing once.
type Notices struct {
	progress.Sink
	said sync.Map
}

// Changed logs a change that has been made.
func (n *Notices) Changed(c change.Change) { n.Emit(progress.ObjectChanged{Change: c}) }

func (n *Notices) first(topic string) bool {
	_, said := n.said.LoadOrStore(topic, true)
	return !said
}

// Warnf logs a warning, unless it has been given.
func (n *Notices) Warnf(format string, args ...any) {
	text := fmt.Sprintf(format, args...)
	if n.first(text) {
		n.Emit(progress.Warning{Text: text})
	}
}

// Subject is the object that the requests of a context are about.
type Subject struct {
	*Notices // nil outside a session
	object   Ref
	dry      bool
}

type subjectKey struct{}

// About makes a context whose retries and warnings name an object. Those of a dry one give up early.
func (n *Notices) About(ctx context.Context, object Ref, dry bool) context.Context {
	return context.WithValue(ctx, subjectKey{}, Subject{n, object, dry})
}

// SubjectOf is what [Notices.About] has put in a context.
func SubjectOf(ctx context.Context) Subject {
	s, _ := ctx.Value(subjectKey{}).(Subject)
	return s
}

var digits = regexp.MustCompile(`[0-9]+`)

// Retrying says, once for each kind of fault, that a request is sent again.
func (s Subject) Retrying(err error) {
	if s.Notices != nil && s.first(digits.ReplaceAllString(err.Error(), "")) {
		s.Emit(progress.ObjectRetried{Object: s.object, Why: err.Error(), Briefly: s.dry})
	}
}

// serverWarnings shows the warnings in the API server's replies, with the first object that drew each.
type serverWarnings struct{}

// HandleWarningHeaderWithContext implements rest.WarningHandlerWithContext.
func (serverWarnings) HandleWarningHeaderWithContext(ctx context.Context, _ int, _, text string) {
	if s := SubjectOf(ctx); s.Notices != nil && text != "" && s.first(text) {
		s.Warnf("%s: the server warns: %s", s.object, text)
	}
}
