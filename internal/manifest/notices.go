package manifest

import (
	"context"
	"fmt"
	"regexp"
	"sync"

	"github.com/step-upgrade/step/internal/progress"
)

// notices tells a person each thing once, with Secret values masked.
type notices struct {
	sink progress.Sink
	mask *masker
	said sync.Map
}

func (n *notices) first(topic string) bool {
	_, said := n.said.LoadOrStore(topic, true)
	return !said
}

func (n *notices) warnf(format string, args ...any) {
	if text := fmt.Sprintf(format, args...); n.first(text) {
		n.sink.Emit(progress.Warning{Text: n.mask.message(text)})
	}
}

// subject is the object that the requests of a context are about.
type subject struct {
	*notices // nil outside an applier
	object   Ref
	dry      bool
}

type subjectKey struct{}

func (n *notices) about(ctx context.Context, object Ref, dry bool) context.Context {
	return context.WithValue(ctx, subjectKey{}, subject{n, object, dry})
}

func subjectOf(ctx context.Context) subject {
	s, _ := ctx.Value(subjectKey{}).(subject)
	return s
}

var digits = regexp.MustCompile(`[0-9]+`)

func (s subject) retrying(err error) {
	if s.notices != nil && s.first(digits.ReplaceAllString(err.Error(), "")) {
		s.sink.Emit(progress.ObjectRetried{Object: s.object, Why: s.mask.message(err.Error())})
	}
}

// serverWarnings shows the warnings in the API server's replies, with the first object that drew each.
type serverWarnings struct{}

// HandleWarningHeaderWithContext implements rest.WarningHandlerWithContext.
func (serverWarnings) HandleWarningHeaderWithContext(ctx context.Context, _ int, _, text string) {
	if s := subjectOf(ctx); s.notices != nil && text != "" && s.first(text) {
		s.warnf("%s: the server warns: %s", s.object, text)
	}
}
