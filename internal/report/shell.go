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
	// Package are the pairs that select a package. A command that reads no tree gets them only with PackageNamesRecord.
	Package            [][2]string
	PackageNamesRecord bool
	// Registry is the flag of that name, unless the record has it. PlainHTTP is that flag.
	Registry  string
	PlainHTTP bool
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
	looks := slices.Contains([]string{"status", "history", "validate", "rerun"}, args[0])
	flags := s.Flags
	if s.PackageNamesRecord || !looks {
		flags = slices.Concat(s.packageFor(args), flags)
	}
	for _, flag := range flags {
		if !slices.Contains(args, flag[0]) {
			words = append(words, flag[:]...)
		}
	}
	switch request := c.(type) {
	case plan.Request:
		s.LacksValues = s.LacksValues && !request.NoValues
		words = s.withRegistry(s.withValues(words))
	case plan.InNamespace, plan.BaselineRequest:
		words = s.withRegistry(s.withValues(words))
	case plan.SyncRequest, plan.VerifyRequest, plan.UndoRequest, plan.MirrorRequest, trial.Replay:
		words = s.withValues(words)
	case plan.ResolveRequest:
		if request.Choice == plan.Accept {
			words = s.withValues(words)
		}
	}
	if s.PlainHTTP && (s.PackageNamesRecord || !looks) {
		words = append(words, "--plain-http")
	}
	if !looks && s.ClusterName != "" && !slices.Contains(args, "--cluster-name") {
		words = append(words, "--cluster-name", s.ClusterName)
	}
	return shellescape.QuoteCommand(words)
}

// packageFor is none for a command that names another tree.
func (s Shell) packageFor(args []string) [][2]string {
	if slices.Contains(args, "--dir") {
		return nil
	}
	return s.Package
}

func (s Shell) withRegistry(words []string) []string {
	if s.Registry == "" {
		return words
	}
	return append(words, "--registry", s.Registry)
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
