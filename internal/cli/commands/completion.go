package commands

import (
	"context"
	"slices"

	"github.com/spf13/cobra"

	"github.com/step-upgrade/step/internal/cli/factory"
	"github.com/step-upgrade/step/internal/cli/flags"
	"github.com/step-upgrade/step/internal/kube/cluster"
	"github.com/step-upgrade/step/internal/version"
)

// Completer lists the words that a shell may offer. A shell has no place for an error, so it offers what can be read.
type Completer func(f *factory.Factory, cmd *cobra.Command) []string

// FlagCompleters has the completer of a flag, in any command that has the flag with a value.
func FlagCompleters() map[string]Completer {
	return map[string]Completer{
		"output":     completeFormats,
		"log-format": completeFormats,
		"context":    completeContexts,
		"to":         completeVersions,
		"from":       completeVersions,
		"skip":       completeTreeIDs,
		"keep":       completeTreeIDs,
	}
}

func completeFormats(*factory.Factory, *cobra.Command) []string {
	return []string{string(flags.FormatText), string(flags.FormatJSON)}
}

func completeContexts(f *factory.Factory, _ *cobra.Command) []string {
	kubeconfig, err := cluster.Load(f.Flags.Kubeconfig, nil)
	if err != nil {
		return nil
	}
	return kubeconfig.Contexts()
}

func completeVersions(f *factory.Factory, _ *cobra.Command) []string {
	instance, _ := f.ReadTree()
	var words []string
	for _, folder := range instance.Tree.Folders {
		words = append(words, folder.Version.String())
	}
	return words
}

func completeTreeIDs(f *factory.Factory, cmd *cobra.Command) []string {
	var to version.Version
	if flag := cmd.Flag("to"); flag != nil {
		to, _ = version.Parse(flag.Value.String())
	}
	instance, _ := f.ReadTree()
	var words []string
	for _, folder := range instance.Tree.Folders {
		if to.IsZero() || to.Release() == folder.Version {
			release, _ := instance.Tree.Read(folder.Version)
			for _, id := range release.IDs() {
				words = append(words, string(id))
			}
		}
	}
	slices.Sort(words)
	return slices.Compact(words)
}

// completeRecordedIDs offers the open upgrade's steps, or the tree's if the record cannot be had quickly.
func completeRecordedIDs(f *factory.Factory, cmd *cobra.Command) []string {
	ctx, cancel := context.WithTimeout(cmd.Context(), factory.HintTimeout)
	defer cancel()
	_, snapshot, err := f.ReadRecord(ctx)
	if err != nil || snapshot.Record.Upgrade == nil {
		return completeTreeIDs(f, cmd)
	}
	var words []string
	for _, step := range snapshot.Record.Upgrade.Steps {
		words = append(words, cobra.CompletionWithDesc(string(step.ID), string(step.State)))
	}
	return words
}
