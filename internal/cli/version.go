package cli

import (
	"cmp"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/report"
)

func (a *app) build() *report.Build {
	module := ""
	if info, ok := debug.ReadBuildInfo(); ok {
		module = info.Main.Version
	}
	return &report.Build{
		Version: cmp.Or(a.Version, module, "(devel)"), Go: runtime.Version(),
		Platform: runtime.GOOS + "/" + runtime.GOARCH, RecordFormat: checkpoint.Format,
	}
}

func (a *app) versionCommand() *cobra.Command {
	return &cobra.Command{
		Use: "version", Short: "Show which build of step this is", Args: noArguments,
		Run: func(*cobra.Command, []string) { a.view = a.build() },
	}
}
