package cli

import (
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/rs/zerolog"
	"golang.org/x/term"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/ci/github"
	"github.com/step-upgrade/step/internal/ci/tekton"
	"github.com/step-upgrade/step/internal/plan"
	"github.com/step-upgrade/step/internal/progress"
	"github.com/step-upgrade/step/internal/report"
)

func (a *app) colors(f *os.File) bool {
	return a.getenv("NO_COLOR") == "" && a.getenv("TERM") != "dumb" && term.IsTerminal(int(f.Fd()))
}

// stream is a file as step's own text is written to it.
func (a *app) stream(f *os.File, as format) io.Writer {
	if a.job == nil {
		return a.console.Writer(f)
	}
	return github.Inert(a.console.Writer(f), as == formatJSON)
}

func (a *app) warnf(format string, args ...any) {
	a.progress.Emit(progress.Warning{Text: fmt.Sprintf(format, args...)})
}

func (a *app) logger() zerolog.Logger {
	out := a.stream(a.Stderr, a.flags.logFormat)
	if a.flags.logFormat == formatText {
		out = zerolog.ConsoleWriter{
			Out: out, NoColor: !a.colors(a.Stderr), TimeFormat: time.TimeOnly,
			FieldsExclude: []string{progress.FieldStep, progress.FieldEvent},
			FormatMessage: func(message any) string { return report.Plain(fmt.Sprint(message)) },
		}
	}
	return zerolog.New(zerolog.SyncWriter(out)).With().Timestamp().Logger()
}

func (a *app) printer(f *os.File, as format, shell report.Shell) report.Printer {
	return report.Printer{Out: a.stream(f, as), Color: a.colors(f), Now: time.Now(), Shell: shell}
}

// shell says how to write commands that work when pasted: with the flags that this run was given.
// The site and the record may be nil.
func (a *app) shell(f globalFlags, s *site, r *checkpoint.Record) report.Shell {
	shell := report.Shell{Program: a.program()}
	add := func(flag, value, usual string) {
		if value != "" && value != usual {
			shell.Flags = append(shell.Flags, [2]string{flag, value})
		}
	}
	add("--dir", f.dir, defaultDir)
	add("--settings", f.settings, "")
	add("--name", string(f.name), "")
	// A pipe is spent, and a CI run's file is gone, by the time that anyone pastes.
	_, inTekton := tekton.Actor(a.getenv)
	if lasts(f.kubeconfig) && !inTekton && !a.asAction {
		add("--kubeconfig", f.kubeconfig, "")
	}
	add("--context", f.context, "")
	add("-n", f.namespace, "")
	add("--state-file", f.stateFile, "")

	for _, path := range f.values {
		if !lasts(path) {
			path = plan.SomeValues
		}
		shell.Values = append(shell.Values, path)
	}
	if shell.Values == nil && r != nil && r.Upgrade != nil && r.Upgrade.GivenValues {
		shell.Values = []string{plan.SomeValues}
	}

	shell.ClusterName = f.clusterName
	if r != nil && r.ClusterName != "" && s.settings.ClusterName != r.ClusterName {
		shell.ClusterName = r.ClusterName
	}
	return shell
}

// lasts reports a file that can be read again, unlike a pipe.
func lasts(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular() && !strings.HasPrefix(path, "/dev/")
}
