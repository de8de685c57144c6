package commands

import (
	"context"
	"errors"

	"al.essio.dev/pkg/shellescape"
	"github.com/spf13/pflag"

	"github.com/step-upgrade/step/internal/cli/factory"
	"github.com/step-upgrade/step/internal/cli/flags"
	"github.com/step-upgrade/step/internal/plan"
	"github.com/step-upgrade/step/internal/steps"
)

func reportCommand() Command {
	return Command{
		Use:         "report FILE",
		Short:       "Write one archive for whoever supports this cluster; it has no values and no Secrets",
		Group:       GroupLook,
		Options:     &reportOptions{},
		Args:        oneArgument("the file to write, such as report.tar.gz"),
		Examples:    []string{"report report.tar.gz --log", "status --report report.tar.gz   # at the support desk"},
		SharedFlags: treeAndRecordFlags("state-file"),
	}
}

type reportOptions struct{ log bool }

func (o *reportOptions) AddFlags(set *pflag.FlagSet) {
	flags.AddSwitch(set, &o.log, "log", "add the failed step's last lines, as keepLog kept them; a script may have printed anything")
}

func (o *reportOptions) Run(ctx context.Context, f *factory.Factory, args []string) (r Result, err error) {
	r.Instance, err = f.OpenRecord(steps.NeedRecord)
	if err != nil {
		return r, err
	}
	var treeFaults error
	// The faults themselves stay out, as they may quote a file of values.
	if f.AddWhatIsReadable(r.Instance) != nil || !f.HasTree() {
		treeFaults = errors.New("the tree is not at hand, or its settings cannot be read")
	}
	made, err := f.Engine(r.Instance).Report(ctx, o.log, treeFaults)
	if err != nil {
		return r, err
	}
	made.Namespace = r.Instance.Namespace
	made.Context = f.ContextName()
	if err := made.Save(args[0]); err != nil {
		return r, plan.Usagef("%v", err)
	}
	for _, gap := range made.Gaps {
		f.Output.Warnf("the report lacks %s", gap)
	}
	return r.saying("wrote %s. To see what it tells, run: %s status --report %[1]s", shellescape.Quote(args[0]), f.Program), nil
}

// reportFlag is that of the commands which can read a report in place of a cluster.
type reportFlag struct{ path string }

func (o *reportFlag) addFlag(set *pflag.FlagSet) {
	set.Var(flags.Text("file", &o.path), "report", "read this file from step report, and no cluster")
}
