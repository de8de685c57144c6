package factory

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/rs/zerolog"
	"golang.org/x/term"

	"github.com/step-upgrade/step/internal/ci"
	"github.com/step-upgrade/step/internal/cli/flags"
	"github.com/step-upgrade/step/internal/console"
	"github.com/step-upgrade/step/internal/progress"
	"github.com/step-upgrade/step/internal/report"
)

// Streams are the standard ones.
type Streams struct{ Stdin, Stdout, Stderr *os.File }

// Output is where a command's progress and results go.
type Output struct {
	Streams
	// Console has all that step itself writes, so that no checkpoint or signal waits for a reader.
	Console console.Queue
	// Progress is nil until [Output.StartLog].
	Progress progress.Sink
	Warnings progress.Warnings

	env    ci.Environment
	system ci.System
}

// StartLog makes the sink for progress, once its format is known.
func (o *Output) StartLog(format flags.Format) {
	o.Progress = o.Warnings.Collect(progress.Log(o.Logger(format)))
}

// Warnf logs a warning, and keeps it for a result in JSON.
func (o *Output) Warnf(format string, args ...any) {
	o.Progress.Emit(progress.Warning{Text: fmt.Sprintf(format, args...)})
}

// Logger writes to standard error.
func (o *Output) Logger(format flags.Format) zerolog.Logger {
	out := o.writer(o.Stderr, format)
	if format == flags.FormatText {
		out = zerolog.ConsoleWriter{
			Out:           out,
			NoColor:       !o.hasColor(o.Stderr),
			TimeFormat:    time.TimeOnly,
			FieldsExclude: []string{progress.FieldStep, progress.FieldEvent},
			FormatMessage: func(message any) string { return report.Plain(fmt.Sprint(message)) },
		}
	}
	return zerolog.New(zerolog.SyncWriter(out)).With().Timestamp().Logger()
}

// Printer prints views to one of the streams.
func (o *Output) Printer(stream *os.File, format flags.Format, shell report.Shell) report.Printer {
	return report.Printer{Out: o.writer(stream, format), Color: o.hasColor(stream), Now: time.Now(), Shell: shell}
}

// ScriptStream is where scripts' standard output goes. Results in JSON keep stdout to themselves.
func (o *Output) ScriptStream(results flags.Format) *os.File {
	if results == flags.FormatJSON {
		return o.Stderr
	}
	return o.Stdout
}

func (o *Output) hasColor(stream *os.File) bool {
	return o.env.Get("NO_COLOR") == "" && o.env.Get("TERM") != "dumb" && term.IsTerminal(int(stream.Fd()))
}

func (o *Output) writer(stream *os.File, format flags.Format) io.Writer {
	return o.system.Inert(o.Console.Writer(stream), format == flags.FormatJSON)
}

// Live is a table that is drawn again in its place. It is nil unless results go to a terminal that can do that.
func (o *Output) Live() *report.Live {
	terminal := int(o.Stdout.Fd())
	if o.env.Get("TERM") == "dumb" || !term.IsTerminal(terminal) {
		return nil
	}
	return &report.Live{Printer: o.Printer(o.Stdout, flags.FormatText, report.Shell{}), Size: func() (width, height int) {
		width, height, _ = term.GetSize(terminal) // Zero stands for the usual size.
		return cmp.Or(width, 80), cmp.Or(height, 24)
	}}
}
