// Package ci is what step needs from the system that has started it. Tekton and GitHub Actions are in the packages below.
package ci

import (
	"context"
	"io"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/plan"
	"github.com/step-upgrade/step/internal/progress"
)

// System is a CI system, or a plain [Shell]. The methods are listed in the order in which a command needs them.
type System interface {
	// Enter comes before all else. It may change the working folder, and returns the command line to run.
	// The commands are the names that a user may ask for.
	Enter(given CommandLine, commands []string) (CommandLine, error)
	// Input is the system's own value for a flag, or "". It wins over the flag's variable.
	Input(flag string) string
	// Kubeconfig is the file to use if no flag names one, or "".
	Kubeconfig() string
	// Check refuses a command that must not start here.
	Check(command Command) error
	// AwaitTurn returns once this process may run steps.
	AwaitTurn(ctx context.Context, sink progress.Sink) error

	// Actor is who runs the command, for the lock and the history.
	Actor() checkpoint.Actor
	// Namespace is the one in which this process runs, or "".
	Namespace() string
	// CloneFailed reports that the system could not fetch the tree, and has started the command all the same.
	CloneFailed() bool
	// IsLast reports a command that runs once all else has ended, and should succeed whatever has gone wrong.
	IsLast() bool
	// FilesLast reports whether the files that this process was given are still there when a person pastes an offered command.
	FilesLast() bool

	// ScriptEnvironment is what scripts inherit.
	ScriptEnvironment() Environment
	// Groups returns what folds a step's output in the log, or nil if the system folds nothing.
	// All of a group's output has to go to that one log.
	Groups(log io.Writer) Group
	// Inert wraps a stream of whole lines so that the system takes no text in it for a command.
	Inert(w io.Writer, json bool) io.Writer

	// ReportsHold reports whether a record's hold belongs in this command's results.
	ReportsHold(situation plan.Situation) bool
	// Report hands over how the command has ended. It is called on every path, even if Enter has failed.
	Report(log io.Writer, outcome Outcome) error
	// Close removes what Enter has made.
	Close() error
}

// CommandLine is the name that the binary goes by, and its arguments.
type CommandLine struct {
	Program string
	Args    []string
}

// Command is what a system may want to know of a command before it starts.
type Command struct {
	// Context is the kubeconfig's context, if one was named.
	Context string
	// HasResults is not set for commands such as help and version.
	HasResults bool
}

// Group opens a part of the log, and returns what closes it.
type Group func(title string) (end func())

// Outcome is how a command has ended.
type Outcome struct {
	ExitCode int
	Results  Results
	Errors   []Annotation
	// Summary writes a page of Markdown.
	Summary func() string
	// OfComponent is set if the command has worked on one component, as upgrade does and version does not.
	OfComponent bool
}

// Results are for the later tasks or steps of a CI run. All are empty if the record was not read.
type Results struct {
	Phase   checkpoint.Phase
	Version string
	// FailedStep and Held list the clusters or components that they are about, if the command read several.
	FailedStep, Held string
	// Package is the one that the upgrade runs from, with its digest. It does not need the record.
	Package string
}

// Annotation is an error. It has a file and a line as far as those are known.
type Annotation struct {
	File    string
	Line    int
	Message string
}
