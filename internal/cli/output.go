package cli

import (
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/rs/zerolog"
	"golang.org/x/term"

	"github.com/step-upgrade/step/internal/report"
	"github.com/step-upgrade/step/internal/tekton"
)

func (a *app) colors(f *os.File) bool {
	return a.getenv("NO_COLOR") == "" && a.getenv("TERM") != "dumb" && term.IsTerminal(int(f.Fd()))
}

func (a *app) logger() zerolog.Logger {
	out := a.stream(a.Stderr, a.flags.logFormat)
	if a.flags.logFormat == formatText {
		out = zerolog.ConsoleWriter{
			Out: out, NoColor: !a.colors(a.Stderr), TimeFormat: time.TimeOnly,
			FieldsExclude: []string{"step"}, // The message names it.
			FormatMessage: func(message any) string { return report.Plain(fmt.Sprint(message)) },
		}
	}
	return zerolog.New(zerolog.SyncWriter(out)).With().Timestamp().Logger()
}

func (a *app) printer(f *os.File, as format) report.Printer {
	return report.Printer{Out: a.stream(f, as), Color: a.colors(f), Now: time.Now(), Shell: a.shell()}
}

// shell says how to write commands that work when pasted: with the flags that this run was given.
func (a *app) shell() report.Shell {
	f := &a.flags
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
	if info, err := os.Stat(f.kubeconfig); err == nil && info.Mode().IsRegular() && !inTekton && !a.asAction && !strings.HasPrefix(f.kubeconfig, "/dev/") {
		add("--kubeconfig", f.kubeconfig, "")
	}
	add("--context", f.context, "")
	add("-n", f.namespace, "")
	add("--state-file", f.stateFile, "")

	shell.ClusterName = f.clusterName
	if r := a.summary.Record; r != nil && r.ClusterName != "" && a.site.settings.ClusterName != r.ClusterName {
		shell.ClusterName = r.ClusterName
	}
	return shell
}
