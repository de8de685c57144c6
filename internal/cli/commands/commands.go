// Package commands has one file for each command: its help, its options, and the function that runs it.
package commands

import (
	"context"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/step-upgrade/step/internal/cli/factory"
)

// All lists the commands.
func All() []Command {
	return []Command{
		planCommand(),
		upgradeCommand(),
		prepareCommand(),
		migrateCommand(),
		applyCommand(),
		syncCommand(),
		fleetCommand(),
		statusCommand(),
		historyCommand(),
		checkCommand(),
		verifyCommand(),
		reportCommand(),
		rollbackCommand(),
		resolveCommand(),
		approveCommand(),
		undoCommand(),
		abortCommand(),
		unlockCommand(),
		rerunCommand(),
		initCommand(),
		validateCommand(),
		renderCommand(),
		testCommand(),
		baselineCommand(),
		generateCommand(),
		imagesCommand(),
		packageCommand(),
		mirrorCommand(),
		versionCommand(),
		cloneCommand(),
		actionCommand(),
	}
}

// Command describes one command.
type Command struct {
	// Use is the name, and then the arguments as the help shows them.
	Use     string
	Short   string
	Group   Group
	Hidden  bool
	Options Options
	// Args checks the arguments. If it is nil, the command takes none.
	Args cobra.PositionalArgs
	// CompleteArgs may be nil.
	CompleteArgs Completer
	// MakesTree is set for a command that makes a tree or a package, and so cannot take its tree from one.
	MakesTree bool
	// HasMetrics is set if the result can be written in Prometheus' format.
	HasMetrics bool

	// Examples are command lines without the program's name.
	Examples []string
	// SharedFlags are those of the shared flags that the help shows. Every command accepts all, as CI systems pass the same ones to each.
	SharedFlags []string
	// IdleFlags are flags of its own that it accepts only so that all stages can be given the same ones. The help leaves them out.
	IdleFlags []string
}

// Name is the word that chooses the command.
func (c Command) Name() string {
	name, _, _ := strings.Cut(c.Use, " ")
	return name
}

// Options are a command's own flags, and its work.
type Options interface {
	AddFlags(set *pflag.FlagSet)
	// Run prints nothing but progress. With an error, the result still says how far the command got.
	Run(ctx context.Context, f *factory.Factory, args []string) (Result, error)
}

// noFlags is for the options of a command that has only the shared flags.
type noFlags struct{}

func (noFlags) AddFlags(*pflag.FlagSet) {}

// Group is a heading in the list of commands.
type Group string

// The groups.
const (
	GroupUpgrade Group = "Upgrade:"
	GroupLook    Group = "Look:"
	GroupRepair  Group = "Repair:"
	GroupSetUp   Group = "Set up:"
	GroupShip    Group = "Ship:"
)

// Groups lists them in the order of the help.
func Groups() []Group { return []Group{GroupUpgrade, GroupLook, GroupRepair, GroupSetUp, GroupShip} }
