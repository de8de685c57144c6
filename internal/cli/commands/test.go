package commands

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/step-upgrade/step/internal/cli/factory"
	"github.com/step-upgrade/step/internal/cli/flags"
	"github.com/step-upgrade/step/internal/kube/cluster"
	"github.com/step-upgrade/step/internal/plan"
	"github.com/step-upgrade/step/internal/prose"
	"github.com/step-upgrade/step/internal/report"
	"github.com/step-upgrade/step/internal/steps"
	"github.com/step-upgrade/step/internal/trial"
	"github.com/step-upgrade/step/internal/trial/server"
	"github.com/step-upgrade/step/internal/version"
)

const fromEach = "each"

func testCommand() Command {
	return Command{
		Use:         "test",
		Short:       "Prove on a disposable cluster that an upgrade can be interrupted and resumed",
		Group:       GroupSetUp,
		Options:     &testOptions{trial: trial.Options{Index: server.DefaultIndex}},
		Examples:    []string{"test", "test --to v1.3 --from each", "test --rollback"},
		SharedFlags: treeFlags("kubeconfig", "context"),
	}
}

type testOptions struct {
	trial      trial.Options
	each, real bool
	// set tells a flag on the command line from its variable.
	set *pflag.FlagSet
}

func (o *testOptions) AddFlags(set *pflag.FlagSet) {
	o.set = set
	set.Var(flags.Version(&o.trial.To), "to", "the version to reach (default: the tree's last release)")
	set.Var(flags.Func("version", o.setFrom), "from",
		`the version to leave, "each" that may be left for it, or "none" for an installation (default: the release before it)`)
	set.Var(flags.Func("id", o.setOnly), "only", "try only this step")
	set.Var(flags.Number(&o.trial.Trial, 1, "expected a number from 1 up"), "trial", "make only this trial of the step that --only names")
	keep := flags.AddSwitch(set, &o.trial.Keep, "keep", "keep the log, the states and the written files of a trial that fails, or that --trial names")
	keep.SharesVariable = true // That of rollback takes ids.
	flags.AddSwitch(set, &o.trial.Thorough, "thorough", "kill manifests, charts and actions after each write too, and not only halfway and at their end")
	flags.AddSwitch(set, &o.trial.Rollback, "rollback", "test the way back: upgrade, roll back with kills, compare with the earlier version, and upgrade again")
	flags.AddSwitch(set, &o.real, "real", "make one pass on the throwaway cluster that --kubeconfig names, with real pods")
	set.Var(flags.Text("url", &o.trial.Index), "envtest-index", "where kube-apiserver and etcd are listed, if they have to be fetched")
}

func (o *testOptions) setFrom(text string) error {
	word := strings.ToLower(strings.TrimSpace(text))
	from, err := version.Parse(text)
	if err != nil && word != fromEach && word != trial.NoVersion {
		return errors.New(`expected a version such as v1.2, "each" or "none"`)
	}
	o.each = word == fromEach
	o.trial.From = []version.Version{from}
	return nil
}

func (o *testOptions) setOnly(text string) error {
	o.trial.Only = flags.ParseID(strings.TrimSpace(text))
	return nil
}

func (o *testOptions) Run(ctx context.Context, f *factory.Factory, _ []string) (r Result, err error) {
	// A variable, or a Task's workspace, is there for other commands, and may well lead to production.
	namesCluster := o.set.Changed("kubeconfig") && f.Flags.Kubeconfig != ""
	if err := o.checkFlags(namesCluster); err != nil {
		return r, err
	}
	// A test never touches the record that the flags lead to.
	apart := f.Copy()
	apart.Flags.Kubeconfig = ""
	apart.Flags.StateFile = ""
	contextName := cmp.Or(f.Flags.Context, server.Manager)

	r.Instance, err = o.readTree(apart, contextName)
	if err != nil {
		return r, err
	}
	if o.real {
		throwaway, err := throwawayCluster(f, r.Instance.Settings)
		if err != nil {
			return r, err
		}
		o.trial.Real = throwaway.Config
	}
	o.trial.Settings = r.Instance.Settings
	o.trial.Tree = r.Instance.Tree
	o.trial.Namespace = r.Instance.Namespace
	o.trial.ClusterName = f.Flags.ClusterName
	o.trial.Registry = f.Flags.Registry
	o.trial.Context = contextName
	o.trial.Env = f.Env.Lookup
	o.trial.Progress = f.Output.Progress

	found, err := trial.Run(ctx, o.trial)
	for _, s := range found.Steps {
		if s.Verdict == trial.Unsafe && !o.real {
			s.Fault.Replay = apart.Shell(nil, nil).Line(trial.Replay{To: o.trial.To, Step: s, Rollback: o.trial.Rollback})
		}
	}
	r.View = report.NewTest(found)
	return r, err
}

func (o *testOptions) checkFlags(namesCluster bool) error {
	switch {
	case o.real && !namesCluster:
		return plan.Usagef("--real needs --kubeconfig on the command line, with a cluster that you can throw away")
	case !o.real && namesCluster:
		return plan.Usagef("test starts a cluster of its own; to use the one of --kubeconfig, which it will change, add --real")
	case o.real && (o.each || o.trial.Trial != 0):
		return plan.Usagef("--real makes one pass, so it cannot be used with --from each or --trial")
	case o.trial.Trial != 0 && o.trial.Only == "":
		return plan.Usagef("--trial needs --only, to name the step")
	}
	return nil
}

func throwawayCluster(f *factory.Factory, settings *steps.Settings) (*cluster.Cluster, error) {
	kubeconfig, err := f.Kubeconfig()
	if err != nil {
		return nil, err
	}
	instance := &factory.Instance{Settings: settings}
	err = instance.Connect(kubeconfig, f.Flags.Context)
	return instance.Cluster, err
}

// readTree reads the tree as the runs will, with only the variables of test.env. It settles which upgrades are tested.
func (o *testOptions) readTree(f *factory.Factory, contextName string) (*factory.Instance, error) {
	defer f.Reading.Begin()()
	asRun := f.Copy()
	asRun.Flags.Context = contextName
	first, _ := asRun.ReadSettings(steps.NeedAll) // The second reading reports the faults.
	asRun.Env = nil
	for _, name := range slices.Concat(first.Settings.Test.Env, []string{"PATH", "HOME", "TMPDIR"}) {
		if value, set := f.Env.Lookup(name); set {
			asRun.Env = append(asRun.Env, name+"="+value)
		}
	}
	asRun.Env = append(asRun.Env, steps.VarTest+"=1")
	instance, err := asRun.ReadTree()
	if err != nil {
		return instance, explainInTest(err, nil)
	}
	// No cluster's values are taken unasked, as scripts could reach the hosts that those name.
	clusters, _ := instance.Tree.Clusters() // With none, reading the release says which file is missing.
	unnamed := instance.Settings.Cluster() == server.Manager && len(clusters) > 0 && !slices.Contains(clusters, server.Manager)
	if !unnamed {
		return instance, explainInTest(o.chooseUpgrades(instance.Tree), nil)
	}
	o.trial.NoClusterValues = true
	instance.Settings.LeaveOutClusterValues()
	if err := o.chooseUpgrades(instance.Tree); err != nil {
		return instance, explainInTest(err, clusters)
	}
	f.Output.Warnf("the test has no cluster's own values; %s", askForCluster(clusters))
	return instance, nil
}

func askForCluster(clusters []string) string {
	const shown = 5
	return "to test with those of a cluster, give --cluster-name with one of: " + prose.List(clusters, shown)
}

// explainInTest adds to the faults that only a test has. The clusters are those whose values it has left out.
func explainInTest(err error, clusters []string) error {
	for _, problem := range steps.ProblemsIn(err) {
		switch {
		case strings.Contains(problem.Text, "variable ") && strings.HasSuffix(problem.Text, " is not set"):
			problem.Text += "; a test sees only the variables that test.env names"
		case problem.About != "" && clusters != nil:
			problem.Text += " (" + askForCluster(clusters) + ")"
		}
	}
	return err
}

func (o *testOptions) chooseUpgrades(tree *steps.Tree) error {
	if len(tree.Folders) == 0 {
		return &steps.Problem{Path: tree.Dir, Text: "has no release folder, such as v1.0"}
	}
	to := cmp.Or(o.trial.To.Version, tree.Folders[len(tree.Folders)-1].Version.First())
	release, err := tree.Read(to.Release())
	if err != nil {
		return err
	}
	if release == nil {
		return plan.Usagef("--to: %s has no folder for %s", tree.Dir, to.Release())
	}
	o.trial.Release = release
	o.trial.To.Version = to

	if err := tree.Outline(version.Release{}, to.Release()); err != nil {
		return err
	}
	origins := testOrigins(tree, release, to)
	switch {
	case o.each:
		o.trial.From = origins
	case o.trial.From == nil:
		o.trial.From = origins[len(origins)-1:]
	default:
		from := o.trial.From[0]
		if !from.IsZero() && (from.Compare(to) >= 0 || !plan.Enters(tree, from, to.Release())) {
			return plan.Usagef("--from: no single upgrade leads from %s to %s", from, to)
		}
	}
	lacksFolder := func(from version.Version) bool { return from.IsZero() || tree.Folder(from.Release()) == nil }
	if o.trial.Rollback && slices.ContainsFunc(o.trial.From, lacksFolder) {
		return plan.Usagef("--rollback needs the folder of a release before %s, to go back to", to.Release())
	}
	return nil
}

// testOrigins lists the versions from which an upgrade can be tested. The zero version stands for an installation.
func testOrigins(tree *steps.Tree, release *steps.Release, to version.Version) []version.Version {
	if origins := plan.Origins(tree, to); origins != nil {
		return origins
	}
	// With nothing to migrate, the installation shows more than an upgrade of an empty cluster does.
	if !slices.ContainsFunc(release.Steps, func(s steps.Step) bool { return s.ID.Stage() == steps.Migrate }) {
		return []version.Version{{}}
	}
	return []version.Version{plan.OriginOutside(tree, to)}
}
