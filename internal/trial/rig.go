package trial

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/compare"
	"github.com/step-upgrade/step/internal/kube"
	"github.com/step-upgrade/step/internal/progress"
	"github.com/step-upgrade/step/internal/steps"
	"github.com/step-upgrade/step/internal/testcluster"
	"github.com/step-upgrade/step/internal/workcopy"
)

// rig is all that a test sets up: its folder, the cluster with its proxy, and the copy of the workspace.
type rig struct {
	Options
	dir    string
	server *testcluster.Server // nil on a real cluster
	proxy  *testcluster.Proxy
	copy   *workcopy.Copy
	log    *os.File // has what runs print
	mask   *kube.Masker

	environ    []string
	searchPath string
	// flags select the copy's tree, for every run.
	flags []string
	moved map[string]string // as in mode

	kept      string // the folder of --keep, once there is one
	keptCount int
}

func (g *rig) warnf(format string, args ...any) {
	g.Progress.Emit(progress.Warning{Text: fmt.Sprintf(format, args...)})
}

func (g *rig) sayf(format string, args ...any) {
	g.Progress.Emit(progress.Testing{What: fmt.Sprintf(format, args...)})
}

// start sets the rig up. Call close afterwards, even if it fails.
func (g *rig) start(ctx context.Context) (err error) {
	temp, _ := filepath.Abs(os.TempDir())
	if g.dir, err = os.MkdirTemp(temp, "step-test-"); err != nil {
		return fmt.Errorf("the test needs a temporary folder; point TMPDIR at a writable one: %w", err)
	}
	if g.log, err = os.OpenFile(filepath.Join(g.dir, "log"), os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o600); err != nil {
		return err
	}
	config, tools := g.Real, ""
	if config == nil {
		assets, _ := g.Env(testcluster.AssetsVariable)
		programs, err := testcluster.FindPrograms(ctx, assets, g.Index, g.Progress)
		if err != nil {
			return err
		}
		g.sayf("starting %s and %s", programs.APIServer, programs.Etcd)
		if g.server, err = testcluster.Start(ctx, programs, g.dir); err != nil {
			return err
		}
		config, tools, g.server.Mask = g.server.Config, programs.Folder(), g.mask
	}
	core, err := typedcorev1.NewForConfig(config)
	if err == nil {
		err = g.claim(ctx, core)
	}
	if err == nil {
		g.proxy, err = testcluster.NewProxy(config)
	}
	if err != nil {
		return err
	}
	return g.copyWorkspace(ctx, tools)
}

// claim makes the record's namespace, on a cluster that has no record.
func (g *rig) claim(ctx context.Context, core typedcorev1.CoreV1Interface) error {
	if err := refuseRecords(ctx, core); err != nil {
		return err
	}
	_, err := core.Namespaces().Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: g.Namespace}}, metav1.CreateOptions{FieldManager: testcluster.Manager})
	if apierrors.IsAlreadyExists(err) {
		return nil
	}
	return err
}

func (g *rig) close() {
	if g.proxy != nil {
		g.proxy.Close()
	}
	if g.server != nil {
		g.server.Stop()
	}
	_ = g.log.Close()
	if err := workcopy.Remove(g.dir); err != nil {
		g.warnf("the test's folder is left behind: %v", err)
	}
}

func (g *rig) spared() []int {
	if g.server == nil {
		return nil
	}
	return g.server.PIDs()
}

// isRecord reports a write to the record or the inventory.
func (g *rig) isRecord(w testcluster.Write) bool {
	rest, ours := strings.CutPrefix(w.Name, "step-"+string(g.Settings.Name))
	return ours && w.Resource == "configmaps" && w.Namespace == g.Namespace && (rest == "" || strings.HasPrefix(rest, ".inventory-"))
}

// copyWorkspace also works out the variables and flags that lead into the copy. The folder tools ends the PATH.
func (g *rig) copyWorkspace(ctx context.Context, tools string) error {
	workdir, err := os.Getwd()
	if err != nil {
		return err
	}
	kubeconfig, err := g.proxy.Kubeconfig(g.Context)
	if err != nil {
		return err
	}
	s := g.Settings
	paths := append([]string{g.Tree.Dir, s.Test.Before, s.Test.Setup}, s.Watched()...)
	if s.Path != "" {
		paths = append(paths, filepath.Dir(s.Path))
	}
	var named []string
	s.MovePaths(func(path string) string { named = append(named, path); return path })
	for _, name := range s.Test.Env {
		value, _ := g.Env(name)
		named = append(named, value)
	}
	for _, folder := range named {
		// Such a value names the folder of the configuration, in which prepare may write any file.
		if filepath.IsAbs(folder) && slices.ContainsFunc(s.Watched(), func(path string) bool { return strings.HasPrefix(path, filepath.Clean(folder)+"/") }) {
			paths = append(paths, folder)
		}
	}
	if g.copy, err = workcopy.Make(ctx, g.dir, workdir, slices.DeleteFunc(paths, func(path string) bool { return path == "" }), kubeconfig); err != nil {
		return err
	}
	if len(g.copy.Replaced) > 0 {
		g.warnf("in the copy of the workspace, the test's own kubeconfig stands in for %s", some(g.copy.Replaced))
	}
	if len(g.copy.Unread) > 0 {
		g.warnf("the copy of the workspace lacks what could not be read: %s", some(g.copy.Unread))
	}
	if _, set := s.Env[steps.VarKubeconfig]; set {
		g.warnf("%s: env: KUBECONFIG is not set in a test, as it might lead to a real cluster", s.Path)
	}
	g.moved = map[string]string{}
	s.MovePaths(func(path string) string { g.moved[path] = g.inCopy(path); return path })
	g.setEnviron(tools)
	return errors.Join(os.WriteFile(g.kubeconfig(), kubeconfig, 0o600), g.setFlags())
}

func (g *rig) kubeconfig() string { return filepath.Join(g.dir, "kubeconfig") }

// inCopy leaves a relative path as it is, since runs start in the copy.
func (g *rig) inCopy(path string) string {
	if filepath.IsAbs(path) {
		return g.copy.Path(path)
	}
	return path
}

func (g *rig) setEnviron(tools string) {
	callers, _ := g.Env("PATH")
	var folders []string
	for _, folder := range append(filepath.SplitList(callers), tools) {
		if folder != "" {
			folders = append(folders, g.inCopy(folder))
		}
	}
	g.searchPath = strings.Join(folders, string(filepath.ListSeparator))
	for _, name := range g.Settings.Test.Env {
		value, set := g.Env(name)
		if info, err := os.Stat(value); err != nil {
			g.mask.LearnVariable(name, value)
		} else if info.IsDir() && filepath.IsAbs(value) && !g.copy.Has(value) {
			g.warnf("%s names a folder outside the copy of the workspace, so scripts can change it for real", name)
		}
		if set {
			g.environ = append(g.environ, name+"="+g.inCopy(value))
		}
	}
	g.environ = append(g.environ, "PATH="+g.searchPath, "HOME="+g.copy.Home(), "TMPDIR="+g.copy.Temp(), steps.VarTest+"=1", steps.VarKubeconfig+"="+g.kubeconfig())
}

func (g *rig) setFlags() error {
	g.flags = []string{"--dir", g.inCopy(g.Tree.Dir), "--settings", g.inCopy(g.Settings.Path), "--name", string(g.Settings.Name), "--namespace", g.Namespace, "--cluster-name", g.ClusterName}
	for i, given := range g.Settings.Given {
		path := filepath.Join(g.dir, "values-"+strconv.Itoa(i+1)+".yaml")
		if err := os.WriteFile(path, given.Text, 0o600); err != nil {
			return err
		}
		g.flags = append(g.flags, "--values", path)
	}
	return nil
}

// moment is a state to which the rig can go back.
type moment struct {
	cluster testcluster.Snapshot
	files   workcopy.Snapshot
	outputs map[steps.ID]checkpoint.Outputs
}

func (g *rig) now(ctx context.Context, outputs map[steps.ID]checkpoint.Outputs) (moment, error) {
	cluster, err := g.server.Snapshot(ctx)
	files, unread := g.copy.Snapshot()
	return moment{cluster, files, outputs}, cmp.Or(err, unread)
}

func (g *rig) goBack(ctx context.Context, to moment) error {
	return cmp.Or(g.server.Restore(ctx, to.cluster), g.copy.Restore(to.files), g.log.Truncate(0))
}

// objectsAt is only the cluster's part of a moment.
func (g *rig) objectsAt(m moment) *compare.State {
	state := compare.NewState(g.Settings.Test.Ignore, g.mask)
	state.AddObjects(m.cluster.Objects())
	return state
}

func (g *rig) stateAt(m moment) (*compare.State, error) {
	state := g.objectsAt(m)
	for id, outputs := range m.outputs {
		state.AddOutputs(id, outputs)
	}
	changes, err := g.copy.Changes(m.files)
	for _, c := range changes {
		if c.Deleted {
			state.AddDeletedFile(c.Name)
		} else {
			state.AddFile(c.Name, c.Mode, c.Content)
		}
	}
	return state, err
}

// some names the first few of a list.
func some(names []string) string {
	const shown = 5
	if len(names) > shown {
		names = append(names[:shown:shown], fmt.Sprintf("and %d more", len(names)-shown))
	}
	return strings.Join(names, "; ")
}
