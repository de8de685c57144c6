package cli

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"strings"

	"github.com/step-upgrade/step/internal/checkpoint/store"
	"github.com/step-upgrade/step/internal/kube/cluster"
	"github.com/step-upgrade/step/internal/plan"
	"github.com/step-upgrade/step/internal/steps"
	"github.com/step-upgrade/step/internal/version"
)

// recordStore keeps a record, and a failed step's last lines.
type recordStore interface {
	store.Store
	store.LogStore
}

// site is one component on one cluster, as flags and settings select it.
type site struct {
	settings    *steps.Settings
	tree        *steps.Tree // nil for a command that reads none
	namespace   string
	clusterName string
	cluster     *cluster.Cluster // nil with --state-file alone
	store       recordStore
}

func (a *app) hasTree() bool {
	_, err := os.Stat(a.flags.dir)
	return err == nil
}

// readSettings reads as much of the settings as a command needs. On error, it also returns what could be read.
func (a *app) readSettings(need steps.Need) (*site, error) { return a.readSettingsWith(a.flags, need) }

func (a *app) readSettingsWith(f globalFlags, need steps.Need) (*site, error) {
	path, err := f.settings, error(nil)
	if path == "" && !f.noSettings {
		path, err = steps.FindSettings(f.dir)
	}
	settings, loadErr := steps.LoadSettings(path, need, steps.Caller{
		Env: a.lookupEnv, ClusterName: strings.TrimSpace(f.clusterName), Context: func() string { return a.contextName(f) },
		Overridden: map[string]bool{"name": f.name != "", "namespace": f.namespace != "", "clusterName": f.clusterName != ""},
	})
	if settings.Name, err = cmp.Or(f.name, settings.Name, defaultName), cmp.Or(err, loadErr); need == steps.NeedAll {
		var problems steps.Problems
		problems.Add(err)
		settings.Given, err = a.givenValues()
		problems.Add(err)
		err = problems.Err()
	}
	if a.underTest != nil {
		a.underTest.Adjust(settings)
	}
	return &site{
		settings:    settings,
		namespace:   cmp.Or(f.namespace, settings.Namespace, defaultNamespace),
		clusterName: cmp.Or(strings.TrimSpace(f.clusterName), settings.ClusterName),
	}, err
}

// contextName is the context that the flags select, or "" if there is none.
func (a *app) contextName(f globalFlags) string {
	if f.context != "" || (f.stateFile != "" && f.kubeconfig == "") {
		return f.context
	}
	kubeconfig, err := a.kubeconfig()
	if err != nil {
		return ""
	}
	return kubeconfig.CurrentContext()
}

// readGivenValues reads the files of --values.
func (a *app) readGivenValues() ([]steps.ValuesFile, error) {
	var problems steps.Problems
	var files []steps.ValuesFile
	for _, path := range a.flags.values {
		file, err := steps.ReadGivenValues(path)
		switch {
		case err != nil && path == plan.SomeValues:
			return nil, &steps.Problem{Path: "--values", Text: "put the file or the pipe that the last run had in place of " + path}
		case errors.As(err, new(*fs.PathError)) && strings.ContainsAny(strings.Join(a.flags.values, " "), ":{"):
			return nil, &steps.Problem{Path: "--values", Text: "a file cannot be read. It is not named, as it looks like the values themselves; give a path"}
		}
		problems.Add(err)
		files = append(files, file)
	}
	return files, problems.Err()
}

// readTree reads the settings and lists the releases, and reports the faults of both together.
func (a *app) readTree() (*site, error) {
	var problems steps.Problems
	s, err := a.readSettings(steps.NeedAll)
	problems.Add(err)
	s.tree, err = steps.Open(a.flags.dir, s.settings)
	problems.Add(err)
	return s, problems.Err()
}

// openTree is for commands that need the tree. If they name a version, the faults of its
// release are reported with the others, before the cluster is asked.
func (a *app) openTree(named version.Version) (*site, error) {
	defer a.reading.Begin()()
	var problems steps.Problems
	s, err := a.readTree()
	if problems.Add(err); !named.IsZero() {
		release, err := s.tree.Read(named.Release())
		if problems.Add(err); release != nil && problems.Err() != nil {
			problems.Add(a.engine(s).CheckRelease(release))
		}
	}
	if err := problems.Err(); err != nil {
		return nil, err
	}
	return s, a.connect(s)
}

// locate is for commands that need no tree. It finds the record's name and namespace.
func (a *app) locate(need steps.Need) (*site, error) { return a.locateWith(a.flags, need) }

func (a *app) locateWith(f globalFlags, need steps.Need) (*site, error) {
	// Going on with the default name could look at, or change, another component's record.
	if f.dir != defaultDir && !a.hasTree() && f.name == "" && f.settings == "" {
		return nil, plan.Usagef("there is no folder %s; correct --dir, or give --name", f.dir)
	}
	s, err := a.readSettingsWith(f, need)
	if err != nil && need == steps.NeedRecord && f.name != "" && f.namespace != "" {
		err = nil
	}
	return s, err
}

// openRecord locates the record and connects to it.
func (a *app) openRecord(need steps.Need) (*site, error) {
	s, err := a.locate(need)
	if err != nil {
		return nil, err
	}
	return s, a.connect(s)
}

// readRecord locates the record, connects to it, and reads it.
func (a *app) readRecord(ctx context.Context) (*site, store.Snapshot, error) {
	s, err := a.openRecord(steps.NeedRecord)
	if err != nil {
		return s, store.Snapshot{}, err
	}
	snapshot, err := store.Read(ctx, s.store)
	return s, snapshot, err
}

// connect gives a site its cluster and its store. It sends nothing.
func (a *app) connect(s *site) error {
	f := &a.flags
	if f.stateFile != "" {
		s.store = store.NewFileStore(f.stateFile, s.settings.Name)
		if f.kubeconfig == "" && f.context == "" {
			return nil
		}
	}
	kubeconfig, err := a.kubeconfig()
	if err != nil {
		return err
	}
	if err := s.connect(kubeconfig, f.context); err != nil {
		return err
	}
	if configMaps, inCluster := s.store.(*store.ConfigMapStore); inCluster {
		a.announcer = configMaps.Announce(a.progress)
	}
	return nil
}

func (a *app) loadKubeconfig() (*cluster.Kubeconfig, error) {
	kubeconfig, err := cluster.Load(a.flags.kubeconfig, a.progress)
	return kubeconfig, unreachable(err)
}

func (s *site) connect(kubeconfig *cluster.Kubeconfig, context string) (err error) {
	if s.cluster, err = kubeconfig.Connect(context); err != nil || s.store != nil {
		return unreachable(err)
	}
	core, err := s.cluster.Core()
	if err == nil {
		configMaps := store.NewConfigMapStore(core, s.namespace, s.settings.Name, s.cluster.Now)
		s.store, configMaps.Labels = configMaps, s.settings.Labels
	}
	return unreachable(err)
}

func unreachable(err error) error {
	if err == nil {
		return nil
	}
	return &cluster.Error{Doing: "read the record", Cause: err}
}
