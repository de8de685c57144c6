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
	"github.com/step-upgrade/step/internal/prose"
	"github.com/step-upgrade/step/internal/trial/server"
	"github.com/step-upgrade/step/internal/trial/workcopy"
)

// sandbox is all that a test sets up: its folder, the cluster with its proxy, and the copy of the checkout.
type sandbox struct {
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

func (sb *sandbox) warnf(format string, args ...any) {
	sb.Progress.Emit(progress.Warning{Text: fmt.Sprintf(format, args...)})
}

func (sb *sandbox) sayf(format string, args ...any) {
	sb.Progress.Emit(progress.Testing{What: fmt.Sprintf(format, args...)})
}

// start sets the sandbox up. Call close afterwards, even if it fails.
func (sb *sandbox) start(ctx context.Context) (err error) {
	temp, _ := filepath.Abs(os.TempDir())
	if sb.dir, err = os.MkdirTemp(temp, "step-test-"); err != nil {
		return fmt.Errorf("the test needs a temporary folder; point TMPDIR at a writable one: %w", err)
	}
	if sb.log, err = os.OpenFile(filepath.Join(sb.dir, "log"), os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o600); err != nil {
		return err
	}
	config := sb.Real
	tools := ""
	if config == nil {
		assets, _ := sb.Env(server.AssetsVariable)
		programs, err := server.FindPrograms(ctx, assets, sb.Index, sb.Progress)
		if err != nil {
			return err
		}
		sb.sayf("starting %s and %s", programs.APIServer, programs.Etcd)
		if sb.server, err = server.Start(ctx, programs, sb.dir); err != nil {
			return err
		}
		config = sb.server.Config
		tools = programs.Folder()
		sb.server.Mask = sb.mask
	}
	core, err := typedcorev1.NewForConfig(config)
	if err == nil {
		err = sb.claim(ctx, core)
	}
	if err == nil {
		sb.proxy, err = server.NewProxy(config)
	}
	if err != nil {
		return err
	}
	return sb.copyCheckout(ctx, tools)
}

// claim makes the record's namespace, on a cluster that has no record.
func (sb *sandbox) claim(ctx context.Context, core typedcorev1.CoreV1Interface) error {
	if err := refuseRecords(ctx, core); err != nil {
		return err
	}
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: sb.Namespace}}
	_, err := core.Namespaces().Create(ctx, namespace, metav1.CreateOptions{FieldManager: server.Manager})
	if apierrors.IsAlreadyExists(err) {
		return nil
	}
	return err
}

func (sb *sandbox) close() {
	if sb.proxy != nil {
		sb.proxy.Close()
	}
	if sb.server != nil {
		sb.server.Stop()
	}
	_ = sb.log.Close()
	if err := workcopy.Remove(sb.dir); err != nil {
		sb.warnf("the test's folder is left behind: %v", err)
	}
}

func (sb *sandbox) spared() []int {
	if sb.server == nil {
		return nil
	}
	return sb.server.PIDs()
}

// isRecord reports a write to the record or the inventory.
func (sb *sandbox) isRecord(w server.Write) bool {
	rest, ours := strings.CutPrefix(w.Name, "step-"+string(sb.Settings.Name))
	return ours && w.Resource == "configmaps" && w.Namespace == sb.Namespace && (rest == "" || strings.HasPrefix(rest, ".inventory-"))
}

// Some names the first few of a list.
func Some(names []string) string {
	const shown = 5
	return strings.Join(prose.FirstFew(names, shown), "; ")
}
