package trial

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/step-upgrade/step/internal/mask"
	"github.com/step-upgrade/step/internal/progress"
	"github.com/step-upgrade/step/internal/trial/server"
	"github.com/step-upgrade/step/internal/trial/workcopy"
)

// rig is all that a test sets up: its folder, the cluster with its proxy, and the copy of the workspace.
type rig struct {
	Options
	dir    string
	server *server.Server // nil on a real cluster
	proxy  *server.Proxy
	copy   *workcopy.Copy
	log    *os.File // has what runs print
	mask   *mask.Masker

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
		assets, _ := g.Env(server.AssetsVariable)
		programs, err := server.FindPrograms(ctx, assets, g.Index, g.Progress)
		if err != nil {
			return err
		}
		g.sayf("starting %s and %s", programs.APIServer, programs.Etcd)
		if g.server, err = server.Start(ctx, programs, g.dir); err != nil {
			return err
		}
		config, tools, g.server.Mask = g.server.Config, programs.Folder(), g.mask
	}
	core, err := typedcorev1.NewForConfig(config)
	if err == nil {
		err = g.claim(ctx, core)
	}
	if err == nil {
		g.proxy, err = server.NewProxy(config)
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
	_, err := core.Namespaces().Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: g.Namespace}}, metav1.CreateOptions{FieldManager: server.Manager})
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
func (g *rig) isRecord(w server.Write) bool {
	rest, ours := strings.CutPrefix(w.Name, "step-"+string(g.Settings.Name))
	return ours && w.Resource == "configmaps" && w.Namespace == g.Namespace && (rest == "" || strings.HasPrefix(rest, ".inventory-"))
}

// Some names the first few of a list.
func Some(names []string) string {
	const shown = 5
	if len(names) > shown {
		names = append(names[:shown:shown], fmt.Sprintf("and %d more", len(names)-shown))
	}
	return strings.Join(names, "; ")
}
