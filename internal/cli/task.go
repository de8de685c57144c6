package cli

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/step-upgrade/step/internal/checkpoint/store"
	"github.com/step-upgrade/step/internal/ci/tekton"
	"github.com/step-upgrade/step/internal/kube/cluster"
	"github.com/step-upgrade/step/internal/plan"
	"github.com/step-upgrade/step/internal/report"
	"github.com/step-upgrade/step/internal/steps"
)

// This file has what only the Tekton Task uses.

// cloneCommand is the Task's way to fetch the tree, so that its YAML needs no script.
func (a *app) cloneCommand() *cobra.Command {
	var c tekton.Checkout
	var recorded string
	var submodules bool
	cmd := &cobra.Command{Use: "clone", Short: "Check a revision out into the current folder", Hidden: true, Args: noArguments}
	cmd.Flags().Var(textValue("url", &c.URL), "git-url", "the repository; without it, nothing is done")
	cmd.Flags().Var(textValue("ref", &c.Revision), "git-revision", "a commit, tag or branch (default: --revision, else HEAD)")
	cmd.Flags().Var(&value{kind: "number", accept: func(text string) (err error) {
		if c.Depth, err = strconv.Atoi(strings.TrimSpace(text)); err != nil || c.Depth < 0 {
			return errors.New("expected a number of commits")
		}
		return nil
	}}, "git-depth", "how many commits to fetch (default: all)")
	addSwitch(cmd.Flags(), &submodules, "git-submodules", "true needs them all, and false none (default: those of the tree)")
	addRevision(cmd.Flags(), &recorded)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if c.URL == "" {
			return nil
		}
		c.Revision, c.Tree = cmp.Or(strings.TrimSpace(c.Revision), recorded, "HEAD"), a.flags.dir
		if submodules {
			c.Submodules = tekton.AllSubmodules
		} else if cmd.Flag("git-submodules").Value.String() != "" {
			c.Submodules = tekton.NoSubmodules
		}
		if err := tekton.Clone(cmd.Context(), c, a.getenv, a.Stderr); err != nil {
			return failedError{err}
		}
		return nil
	}
	return cmd
}

// checkContext keeps a blank entry in a fleet's list from standing for whichever cluster is the kubeconfig's current one.
func (a *app) checkContext() error {
	text := cmp.Or(strings.TrimSpace(a.getenv(tekton.VarNeedContext)), "false")
	needed, err := strconv.ParseBool(text)
	if err != nil {
		return plan.Usagef("the param need-context is %q; give true or false", text)
	}
	if needed && strings.TrimSpace(a.flags.context) == "" {
		return plan.Usagef("this task was given no context, so nothing was run; in a fleet, look for a blank entry in the params canaries and contexts")
	}
	return nil
}

// awaitTurn holds a task back while as many others of its PipelineRun are at work as the param at-once allows.
func (a *app) awaitTurn(ctx context.Context) error {
	turns, err := tekton.TurnsOf(a.getenv)
	if turns == nil || a.underTest != nil {
		return err
	}
	return turns.Await(ctx, cluster.OfPod, a.progress)
}

// statusWithoutTree is the last status of a run when git is down. The settings that name the record are not at hand,
// so it looks for the record that names this run.
func (a *app) statusWithoutTree(ctx context.Context, o statusOptions) (result, error) {
	// What an earlier run has left in the workspace may name another record.
	if a.flags.dir, a.flags.settings, a.flags.noSettings = defaultDir, "", true; o.allContexts {
		a.warnf("without the tree, this shows the records in namespace %s", cmp.Or(a.flags.namespace, defaultNamespace))
		o.all = a.flags.name == ""
		return a.overview(ctx, o.scope)
	} else if a.flags.name != "" && a.flags.namespace != "" {
		return a.status(ctx, o.log)
	}
	s, err := a.openRecord(steps.NeedRecord)
	if err != nil {
		return result{}, err
	}
	namespaces := []string{a.flags.namespace}
	if configMaps, inCluster := s.store.(*store.ConfigMapStore); inCluster && a.flags.namespace == "" {
		namespaces = []string{defaultNamespace, a.getenv(tekton.VarNamespace)}
		for namespace := range configMaps.Elsewhere(ctx) {
			namespaces = append(namespaces, namespace)
		}
	}
	for _, a.flags.namespace = range namespaces {
		if s, err = a.openRecord(steps.NeedRecord); err != nil {
			return result{}, err
		}
		listed, _ := store.ReadAll(ctx, s.store) // The run has used only a namespace that it may read.
		if i := slices.IndexFunc(listed, func(entry store.Listed) bool {
			return entry.Err == nil && cmp.Or(a.flags.name, entry.Name) == entry.Name && entry.Record.Names(a.actor().PipelineRun)
		}); i >= 0 {
			a.flags.name = listed[i].Name
			return a.status(ctx, o.log)
		}
	}
	return result{view: &report.Outcome{Message: "The tree could not be cloned, and no record names this run. To have a status without git, give the params name and namespace."}}, nil
}
