package ci

import (
	"context"
	"io"
	"os"
	"os/user"
	"strconv"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/plan"
	"github.com/step-upgrade/step/internal/progress"
)

// Shell is the [System] of a person at a terminal. The others embed it, for all that they do in the same way.
type Shell struct{ Env Environment }

// Enter leaves the command line as it is.
func (Shell) Enter(given CommandLine, _ []string) (CommandLine, error) { return given, nil }

// Input is always empty.
func (Shell) Input(string) string { return "" }

// Kubeconfig leaves the choice to kubectl's rules.
func (Shell) Kubeconfig() string { return "" }

// Check lets every command start.
func (Shell) Check(Command) error { return nil }

// AwaitTurn does not wait.
func (Shell) AwaitTurn(context.Context, progress.Sink) error { return nil }

// Actor is the user on this machine.
func (Shell) Actor() checkpoint.Actor {
	name := "uid " + strconv.Itoa(os.Getuid())
	if account, err := user.Current(); err == nil {
		name = account.Username
	}
	host, _ := os.Hostname() // A machine without a name must still be able to upgrade.
	return checkpoint.Actor{User: name + "@" + host}
}

// Namespace is empty.
func (Shell) Namespace() string { return "" }

// CloneFailed is false, as nothing clones.
func (Shell) CloneFailed() bool { return false }

// FilesLast is true.
func (Shell) FilesLast() bool { return true }

// ScriptEnvironment is the whole environment.
func (s Shell) ScriptEnvironment() Environment { return s.Env }

// Groups is nil.
func (Shell) Groups(io.Writer) Group { return nil }

// Inert leaves the stream as it is.
func (Shell) Inert(w io.Writer, _ bool) io.Writer { return w }

// ReportsHold is true.
func (Shell) ReportsHold(plan.Situation) bool { return true }

// Report does nothing: the output and the exit code say it all.
func (Shell) Report(io.Writer, Outcome) error { return nil }

// Close has nothing to remove.
func (Shell) Close() error { return nil }

// IsLast implements [System].
func (Shell) IsLast() bool { return false }
