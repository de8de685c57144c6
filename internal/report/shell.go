package report

import (
	"slices"
	"strings"

	"al.essio.dev/pkg/shellescape"

	"github.com/step-upgrade/step/internal/plan"
	"github.com/step-upgrade/step/internal/trial"
)

// Shell writes commands for pasting.
type Shell struct {
	Program string
	// Flags are the flag and value pairs that select the tree, the component and the cluster.
	Flags [][2]string
	// Values are the files of --values, for the commands that read steps.
	Values []string
	// LacksValues is set if the last run had more of them.
	LacksValues bool
	// ClusterName is the flag that commands which write must give, if the settings do not.
	ClusterName string
}

// Line is one command, quoted for a POSIX shell.
func (s Shell) Line(c plan.Command) string {
	args := c.Args()
	words := append([]string{s.Program}, args...)
	for _, flag := range s.Flags {
		if !slices.Contains(args, flag[0]) {
			words = append(words, flag[:]...)
		}
	}
	switch request := c.(type) {
	case plan.Request:
		s.LacksValues = s.LacksValues && !request.NoValues
		words = s.withValues(words)
	case plan.InNamespace, plan.SyncRequest, plan.VerifyRequest, plan.BaselineRequest, plan.UndoRequest, trial.Replay:
		words = s.withValues(words)
	case plan.ResolveRequest:
		if request.Choice == plan.Accept {
			words = s.withValues(words)
		}
	}
	writes := !slices.Contains([]string{"status", "history", "validate", "rerun"}, args[0])
	if writes && s.ClusterName != "" && !slices.Contains(args, "--cluster-name") {
		words = append(words, "--cluster-name", s.ClusterName)
	}
	return shellescape.QuoteCommand(words)
}

func (s Shell) withValues(words []string) []string {
	for _, path := range s.Values {
		words = append(words, "--values", path)
	}
	if s.LacksValues {
		words = append(words, "--values", plan.SomeValues)
	}
	return words
}

// Next is the first offer's commands as one line, or nil when there are none.
func (s Shell) Next(offers []plan.Offer) *string {
	if len(offers) == 0 || len(offers[0].Commands) == 0 {
		return nil
	}
	var lines []string
	for _, c := range offers[0].Commands {
		lines = append(lines, s.Line(c))
	}
	return new(strings.Join(lines, " && "))
}
