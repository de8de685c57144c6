package cli

import (
	"context"
	"slices"

	"github.com/spf13/cobra"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/cluster"
	"github.com/step-upgrade/step/internal/steps"
)

func (a *app) addCompletions(root *cobra.Command) {
	complete := func(words func(context.Context) []string) cobra.CompletionFunc {
		return func(cmd *cobra.Command, _ []string, _ string) ([]cobra.Completion, cobra.ShellCompDirective) {
			_ = a.fillFlags(cmd.Flags()) // Complete what can be.
			found := words(cmd.Context())
			a.site = nil
			return found, cobra.ShellCompDirectiveNoFileComp
		}
	}
	register := func(cmd *cobra.Command, flag string, completion cobra.CompletionFunc) {
		if found := cmd.Flag(flag); found != nil && found.Value.Type() != "bool" {
			_ = cmd.RegisterFlagCompletionFunc(flag, completion) // Fails only for a flag that is missing.
		}
	}
	formats := cobra.FixedCompletions([]string{string(formatText), string(formatJSON)}, cobra.ShellCompDirectiveNoFileComp)
	register(root, "output", formats)
	register(root, "log-format", formats)
	register(root, "context", complete(a.contexts))
	for _, cmd := range root.Commands() {
		register(cmd, "to", complete(a.versions))
		register(cmd, "skip", complete(a.treeIDs))
		switch cmd.Name() {
		case "baseline":
			cmd.ValidArgsFunction = complete(a.versions)
		case "resolve":
			cmd.ValidArgsFunction = complete(a.recordedIDs)
		default:
			cmd.ValidArgsFunction = cobra.NoFileCompletions
		}
	}
}

func (a *app) contexts(context.Context) []string {
	kubeconfig, err := cluster.Load(a.flags.kubeconfig)
	if err != nil {
		return nil
	}
	return kubeconfig.Contexts()
}

func (a *app) versions(context.Context) []string {
	s, _ := a.readTree()
	var words []string
	for _, release := range s.tree.Releases {
		words = append(words, release.Version.String())
	}
	return words
}

func (a *app) treeIDs(context.Context) []string {
	s, _ := a.readTree()
	var words []string
	for _, release := range s.tree.Releases {
		if to := a.flags.to.Version; to.IsZero() || to.Release() == release.Version {
			for _, id := range release.IDs() {
				words = append(words, string(id))
			}
		}
	}
	slices.Sort(words)
	return slices.Compact(words)
}

// recordedIDs offers the open upgrade's steps, or the tree's if the record cannot be had quickly.
func (a *app) recordedIDs(ctx context.Context) []string {
	ctx, cancel := context.WithTimeout(ctx, hintTimeout)
	defer cancel()
	s, err := a.openRecord(steps.NeedRecord)
	if err != nil {
		return a.treeIDs(ctx)
	}
	snapshot, err := checkpoint.Read(ctx, s.store)
	if err != nil || snapshot.Record.Upgrade == nil {
		return a.treeIDs(ctx)
	}
	var words []string
	for _, step := range snapshot.Record.Upgrade.Steps {
		words = append(words, cobra.CompletionWithDesc(string(step.ID), string(step.State)))
	}
	return words
}
