package cli

import (
	"cmp"
	"context"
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
		Platform: runtime.GOOS + "/" + runtime.GOARCH, RecordFormat: checkpoint.NewestFormat,
	}
}

func (a *app) versionCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "version", Short: "Show which build of step this is", Args: noArguments}
	return a.runs(cmd, func(context.Context, []string) (result, error) { return result{view: a.build()}, nil })
}
