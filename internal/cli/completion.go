package cli

import (
	"context"
	"slices"

	"github.com/spf13/cobra"

	"github.com/step-upgrade/step/internal/kube/cluster"
	"github.com/step-upgrade/step/internal/version"
)

func (a *app) addCompletions(root *cobra.Command) {
	complete := func(words func(*cobra.Command) []string) cobra.CompletionFunc {
		return func(cmd *cobra.Command, _ []string, _ string) ([]cobra.Completion, cobra.ShellCompDirective) {
			_ = a.fillFlags(cmd.Flags()) // Complete what can be.
			return words(cmd), cobra.ShellCompDirectiveNoFileComp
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
		register(cmd, "from", complete(a.versions))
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

func (a *app) contexts(*cobra.Command) []string {
	kubeconfig, err := cluster.Load(a.flags.kubeconfig, nil)
	if err != nil {
		return nil
	}
	return kubeconfig.Contexts()
}

func (a *app) versions(*cobra.Command) []string {
	s, _ := a.readTree()
	var words []string
	for _, folder := range s.tree.Folders {
		words = append(words, folder.Version.String())
	}
	return words
}

func (a *app) treeIDs(cmd *cobra.Command) []string {
	var to version.Version
	if flag := cmd.Flag("to"); flag != nil {
		to, _ = version.Parse(flag.Value.String())
	}
	s, _ := a.readTree()
	var words []string
	for _, folder := range s.tree.Folders {
		if to.IsZero() || to.Release() == folder.Version {
			release, _ := s.tree.Read(folder.Version)
			for _, id := range release.IDs() {
				words = append(words, string(id))
			}
		}
	}
	slices.Sort(words)
	return slices.Compact(words)
}

// recordedIDs offers the open upgrade's steps, or the tree's if the record cannot be had quickly.
func (a *app) recordedIDs(cmd *cobra.Command) []string {
	ctx, cancel := context.WithTimeout(cmd.Context(), hintTimeout)
	defer cancel()
	_, snapshot, err := a.readRecord(ctx)
	if err != nil || snapshot.Record.Upgrade == nil {
		return a.treeIDs(cmd)
	}
	var words []string
	for _, step := range snapshot.Record.Upgrade.Steps {
		words = append(words, cobra.CompletionWithDesc(string(step.ID), string(step.State)))
	}
	return words
}
