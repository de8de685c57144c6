package factory

import (
	"cmp"
	"errors"
	"io/fs"
	"strings"

	"github.com/step-upgrade/step/internal/cli/flags"
	"github.com/step-upgrade/step/internal/plan"
	"github.com/step-upgrade/step/internal/steps"
)

// ReadSettings reads as much of the settings as a command needs. On error, it also returns what could be read.
func (f *Factory) ReadSettings(need steps.Need) (*Instance, error) {
	clusterName := strings.TrimSpace(f.Flags.ClusterName)
	path, findErr := f.settingsPath()
	settings, loadErr := steps.LoadSettings(path, need, steps.Caller{
		Env:         f.Env.Lookup,
		ClusterName: clusterName,
		Context:     f.ContextName,
		Packed:      f.Packed,
		AnyCluster:  f.AnyCluster,
		EveryStep:   f.EveryStep,
		Overridden: map[string]bool{
			"name":        f.Flags.Name != "",
			"namespace":   f.Flags.Namespace != "",
			"clusterName": f.Flags.ClusterName != "" || f.AnyCluster,
		},
	})
	err := cmp.Or(findErr, loadErr)
	settings.Name = cmp.Or(f.Flags.Name, settings.Name, flags.DefaultName)
	if need == steps.NeedAll {
		var problems steps.Problems
		problems.Add(err)
		settings.Given, err = f.givenValues()
		problems.Add(err)
		err = problems.Err()
	}
	if f.UnderTest != nil {
		f.UnderTest.Adjust(settings)
	}
	return &Instance{
		Settings:    settings,
		Namespace:   cmp.Or(f.Flags.Namespace, settings.Namespace, flags.DefaultNamespace),
		ClusterName: cmp.Or(clusterName, settings.ClusterName),
	}, err
}

func (f *Factory) settingsPath() (string, error) {
	if f.Flags.Settings != "" || f.Flags.NoSettings {
		return f.Flags.Settings, nil
	}
	if f.Packed != nil {
		return f.Packed.Settings, nil
	}
	return steps.FindSettings(f.Flags.Dir)
}

// ContextName is the context that the flags select, or "" if there is none.
func (f *Factory) ContextName() string {
	if f.Flags.Context != "" || f.Report != nil || (f.Flags.StateFile != "" && f.Flags.Kubeconfig == "") {
		return f.Flags.Context
	}
	kubeconfig, err := f.kubeconfig()
	if err != nil {
		return "" // A command that needs the cluster reports this when it connects.
	}
	return kubeconfig.CurrentContext()
}

// readGivenValues reads the files of --values.
func readGivenValues(paths []string) ([]steps.ValuesFile, error) {
	looksLikeValues := strings.ContainsAny(strings.Join(paths, " "), ":{")
	var problems steps.Problems
	var files []steps.ValuesFile
	for _, path := range paths {
		file, err := steps.ReadGivenValues(path)
		switch {
		case err != nil && path == plan.SomeValues:
			return nil, &steps.Problem{Path: "--values", Text: "put the file or the pipe that the last run had in place of " + path}
		case errors.As(err, new(*fs.PathError)) && looksLikeValues:
			return nil, &steps.Problem{Path: "--values", Text: "a file cannot be read. It is not named, as it looks like the values themselves; give a path"}
		}
		problems.Add(err)
		files = append(files, file)
	}
	return files, problems.Err()
}
