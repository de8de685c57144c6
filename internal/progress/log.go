package progress

import (
	"fmt"
	"slices"
	"sync"

	"github.com/rs/zerolog"

	"github.com/step-upgrade/step/internal/steps"
)

// The fields that a JSON log has beside the message. A text log leaves them out, as the message says the same.
const (
	FieldStep  = "step"
	FieldEvent = "event"
)

// line is an event as a log has it.
type line struct {
	level   zerolog.Level
	event   string
	step    steps.ID
	message string
}

func newLine(level zerolog.Level, event, format string, args ...any) line {
	return line{level: level, event: event, message: fmt.Sprintf(format, args...)}
}

func info(event, format string, args ...any) line {
	return newLine(zerolog.InfoLevel, event, format, args...)
}

func warn(event, format string, args ...any) line {
	return newLine(zerolog.WarnLevel, event, format, args...)
}

func (l line) of(step steps.ID) line {
	l.step = step
	return l
}

// Log is a sink that writes each event as one line.
func Log(logger zerolog.Logger) Sink {
	return func(e Event) {
		l := e.line()
		entry := logger.WithLevel(l.level)
		if l.step != "" {
			entry = entry.Str(FieldStep, string(l.step))
		}
		entry.Str(FieldEvent, l.event).Msg(l.message)
	}
}

// Warnings remembers the warnings among events, for a command's result.
type Warnings struct {
	mu    sync.Mutex
	texts []string
}

// Collect is a sink that notes each warning, and hands every event on.
func (w *Warnings) Collect(next Sink) Sink {
	return func(e Event) {
		if warning, ok := e.(Warning); ok {
			w.mu.Lock()
			w.texts = append(w.texts, warning.Text)
			w.mu.Unlock()
		}
		next.Emit(e)
	}
}

// All lists the warnings so far.
func (w *Warnings) All() []string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clone(w.texts)
}

// Masked is a sink that passes the words of each event through mask.
func (s Sink) Masked(mask func(string) string) Sink {
	return func(e Event) {
		if warning, ok := e.(Warning); ok {
			s.Emit(Warning{Text: mask(warning.Text)})
			return
		}
		l := e.line()
		l.message = mask(l.message)
		s.Emit(maskedEvent(l))
	}
}

type maskedEvent line

func (e maskedEvent) line() line { return line(e) }
