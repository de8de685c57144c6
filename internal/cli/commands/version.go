package commands

import (
	"context"
	"runtime"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/cli/factory"
	"github.com/step-upgrade/step/internal/report"
)

func versionCommand() Command {
	return Command{
		Use:         "version",
		Short:       "Show which build of step this is",
		Options:     versionOptions{},
		Examples:    []string{"version -o json"},
		SharedFlags: []string{"output"},
	}
}

type versionOptions struct{ noFlags }

func (versionOptions) Run(_ context.Context, f *factory.Factory, _ []string) (Result, error) {
	return Result{View: &report.Build{
		Version:      f.Version,
		Go:           runtime.Version(),
		Platform:     runtime.GOOS + "/" + runtime.GOARCH,
		RecordFormat: checkpoint.NewestFormat,
	}}, nil
}
