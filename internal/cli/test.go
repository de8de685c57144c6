package cli

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/step-upgrade/step/internal/plan"
	"github.com/step-upgrade/step/internal/report"
	"github.com/step-upgrade/step/internal/steps"
	"github.com/step-upgrade/step/internal/trial"
	"github.com/step-upgrade/step/internal/trial/server"
	"github.com/step-upgrade/step/internal/version"
)

const fromEach = "each"

type testOptions struct {
	trial.Options
	each, real bool
}

func (a *app) testCommand() *cobra.Command {
	o := testOptions{Options: trial.Options{Index: server.DefaultIndex}}
	cmd := &cobra.Command{Use: "test", Short: "Prove on a disposable cluster that an upgrade can be interrupted and resumed", Args: noArguments}
	set := cmd.Flags()
	set.Var(&value{kind: "version", accept: func(text string) error { return setVersion(&o.To, text) }}, "to", "the version to reach (default: the tree's last release)")
	set.Var(&value{kind: "version", accept: o.setFrom}, "from", `the version to leave, "each" that may be left for it, or "none" for an installation (default: the release before it)`)
	set.Var(&value{kind: "id", accept: func(text string) error { o.Only = parseID(strings.TrimSpace(text)); return nil }}, "only", "try only this step")
	set.Var(&value{kind: "number", accept: func(text string) (err error) {
		if o.Trial, err = strconv.Atoi(strings.TrimSpace(text)); err != nil || o.Trial < 1 {
			return errors.New("expected a number from 1 up")
		}
		return nil
	}}, "trial", "make only this trial of the step that --only names")
	addSwitch(set, &o.Keep, "keep", "keep the log, the states and the written files of a trial that fails, or that --trial names")
	addSwitch(set, &o.real, "real", "make one pass on the throwaway cluster that --kubeconfig names, with real pods")
	set.Var(textValue("url", &o.Index), "envtest-index", "where kube-apiserver and etcd are listed, if they have to be fetched")
	return a.runs(cmd, func(ctx context.Context, _ []string) (result, error) {
		// A variable, or a Task's workspace, is there for other commands, and may well lead to production.
		return a.test(ctx, o, cmd.Flags().Changed("kubeconfig") && a.flags.kubeconfig != "")
	})
}

func (o *testOptions) setFrom(text string) error {
	word := strings.ToLower(strings.TrimSpace(text))
	from, err := version.Parse(text)
	if o.each, o.From = word == fromEach, []version.Version{from}; err != nil && !o.each && word != trial.NoVersion {
		return errors.New(`expected a version such as v1.2, "each" or "none"`)
	}
	return nil
}

func (a *app) test(ctx context.Context, o testOptions, namesCluster bool) (r result, err error) {
	switch {
	case o.real && !namesCluster:
		return r, plan.Usagef("--real needs --kubeconfig on the command line, with a cluster that you can throw away")
	case !o.real && namesCluster:
		return r, plan.Usagef("test starts a cluster of its own; to use the one of --kubeconfig, which it will change, add --real")
	case o.real && (o.each || o.Trial != 0):
		return r, plan.Usagef("--real makes one pass, so it cannot be used with --from each or --trial")
	case o.Trial != 0 && o.Only == "":
		return r, plan.Usagef("--trial needs --only, to name the step")
	}
	flags := a.flags
	flags.context, flags.kubeconfig, flags.stateFile = cmp.Or(flags.context, server.Manager), "", ""
	if r.site, err = a.readTreeToTest(flags, &o); err != nil {
		return r, err
	}
	if o.real {
		cluster := &site{settings: r.site.settings}
		kubeconfig, err := a.kubeconfig()
		if err == nil {
			err = cluster.connect(kubeconfig, a.flags.context)
		}
		if err != nil {
			return r, err
		}
		o.Real = cluster.cluster.Config
	}
	o.Settings, o.Tree, o.Namespace, o.ClusterName, o.Context = r.site.settings, r.site.tree, r.site.namespace, flags.clusterName, flags.context
	o.Env, o.Progress = a.lookupEnv, a.progress

	found, err := trial.Run(ctx, o.Options)
	flags.context = a.flags.context
	for _, s := range found.Steps {
		if s.Fault != nil && !o.real {
			s.Fault.Replay = a.shell(flags, nil, nil).Line(trial.Replay{To: o.To, Step: s})
		}
	}
	r.view = report.NewTest(found)
	return r, err
}

// readTreeToTest reads the tree as the runs will, with only the variables of test.env. It settles which upgrades are tested.
func (a *app) readTreeToTest(flags globalFlags, o *testOptions) (*site, error) {
	defer a.reading.Begin()()
	s, _ := a.readSettingsWith(flags, steps.NeedAll)
	withheld := &app{flags: flags, givenValues: a.givenValues}
	for _, name := range append(s.settings.Test.Env, "PATH", "HOME", "TMPDIR") {
		if value, set := a.lookupEnv(name); set {
			withheld.Environ = append(withheld.Environ, name+"="+value)
		}
	}
	withheld.Environ = append(withheld.Environ, steps.VarTest+"=1")
	s, err := withheld.readTree()
	if err == nil {
		err = o.choose(s.tree)
	}
	for _, problem := range steps.ProblemsIn(err) {
		if strings.Contains(problem.Text, "variable ") && strings.HasSuffix(problem.Text, " is not set") {
			problem.Text += "; a test sees only the variables that test.env names"
		}
	}
	return s, err
}

func (o *testOptions) choose(tree *steps.Tree) (err error) {
	if len(tree.Folders) == 0 {
		return &steps.Problem{Path: tree.Dir, Text: "has no release folder, such as v1.0"}
	}
	to := cmp.Or(o.To.Version, tree.Folders[len(tree.Folders)-1].Version.First())
	if o.Release, err = tree.Read(to.Release()); err != nil {
		return err
	} else if o.Release == nil {
		return plan.Usagef("--to: %s has no folder for %s", tree.Dir, to.Release())
	}
	origins := plan.Origins(tree, to)
	if o.To.Version = to; origins == nil {
		origins = []version.Version{plan.OriginOutside(tree, to)}
		// With nothing to migrate, the installation shows more than an upgrade of an empty cluster does.
		if !slices.ContainsFunc(o.Release.Steps, func(s steps.Step) bool { return s.ID.Stage() == steps.Migrate }) {
			origins = []version.Version{{}}
		}
	}
	switch {
	case o.each:
		o.From = origins
	case o.From == nil:
		o.From = origins[len(origins)-1:]
	case !o.From[0].IsZero() && (o.From[0].Compare(to) >= 0 || !plan.Enters(tree, o.From[0], to.Release())):
		return plan.Usagef("--from: no single upgrade leads from %s to %s", o.From[0], to)
	}
	return nil
}

// testProblem describes the errors that only a test has.
func testProblem(err error) (p report.Problem, found bool) {
	p = report.Problem{ExitCode: exitFailed, Label: "Failed", Message: err.Error()}
	if unsafe, ok := errors.AsType[*trial.UnsafeError](err); ok {
		p.Cause = "unsafe"
		for _, s := range unsafe.Steps {
			when := s.Fault.Killed
			if s.Fault.Write != nil {
				when += " (" + s.Fault.Write.String() + ")"
			}
			p.Places = append(p.Places, &steps.Problem{Path: s.Path, Text: "Not safe to interrupt. It was " + when + ", and " + s.Fault.Summary() + ". Remedy: " + s.Fault.Remedy + "."})
		}
	} else if failed, ok := errors.AsType[*trial.RunError](err); ok {
		p.Cause, p.Details, p.Offers = "clean-run-failed", failed.Output, []plan.Offer{plan.Advise(failed.Advice)}
		p.Places = []*steps.Problem{{Path: failed.Path, Text: failed.Error()}}
	} else if _, ok := errors.AsType[*trial.RigError](err); ok {
		p.ExitCode, p.Label, p.Cause, p.Kind = exitRecord, "Error", "record", "cluster"
	}
	return p, p.Cause != ""
}
