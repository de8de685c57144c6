package factory

import (
	"os"
	"strings"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/cli/flags"
	"github.com/step-upgrade/step/internal/plan"
	"github.com/step-upgrade/step/internal/report"
)

// Shell says how to write commands that work when pasted: with the flags that this run was given.
// The record may be nil, and then the instance too.
func (f *Factory) Shell(instance *Instance, r *checkpoint.Record) report.Shell {
	shell := report.Shell{Program: f.Program, ClusterName: f.Flags.ClusterName}
	add := func(flag, value string) {
		if value != "" {
			shell.Flags = append(shell.Flags, [2]string{flag, value})
		}
	}
	if f.Flags.Dir != flags.DefaultDir {
		add("--dir", f.Flags.Dir)
	}
	shell.Package = f.packageFlags()
	shell.PackageNamesRecord = f.Package != nil
	shell.Registry = string(f.Flags.Registry)
	shell.PlainHTTP = f.Flags.PlainHTTP
	add("--settings", f.Flags.Settings)
	add("--name", string(f.Flags.Name))
	// A pipe is spent, and a CI run's file is gone, by the time that anyone pastes.
	if canBeReadAgain(f.Flags.Kubeconfig) && f.CI.FilesLast() {
		add("--kubeconfig", f.Flags.Kubeconfig)
	}
	add("--context", f.Flags.Context)
	add("-n", f.Flags.Namespace)
	add("--state-file", f.Flags.StateFile)

	for _, path := range f.Flags.Values {
		if !canBeReadAgain(path) {
			path = plan.SomeValues
		}
		shell.Values = append(shell.Values, path)
	}
	if r == nil {
		return shell
	}
	// A command that has only looked offers the package that the open upgrade runs from.
	if u := r.Upgrade; u != nil && instance.Tree == nil && u.Source.Package != "" && (f.Package == nil || f.Package.Digest() != u.Source.Package) {
		shell.Package = [][2]string{{"--package", u.Source.Pinned()}}
	}
	if f.Flags.Registry == r.Registry.Name && r.Registry.Given {
		shell.Registry = ""
	}
	shell.LacksValues = len(f.Flags.Values) < r.GivenValues().Files
	if r.ClusterName != "" && instance.Settings.ClusterName != r.ClusterName {
		shell.ClusterName = r.ClusterName
	}
	return shell
}

func canBeReadAgain(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular() && !strings.HasPrefix(path, "/dev/")
}

// packageFlags name the package so that a pasted command gets the very same.
func (f *Factory) packageFlags() (pairs [][2]string) {
	if f.Package == nil {
		return nil
	}
	at := f.Package.At
	hasKey := canBeReadAgain(f.Flags.Key) && f.CI.FilesLast()
	if at.Ref != "" || !hasKey {
		at.Digest = f.Package.Digest()
	}
	pairs = append(pairs, [2]string{"--package", at.String()})
	if hasKey {
		pairs = append(pairs, [2]string{"--key", f.Flags.Key})
	}
	return pairs
}
