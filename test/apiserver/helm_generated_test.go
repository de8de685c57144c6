package apiserver_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	release "helm.sh/helm/v4/pkg/release/v1"
	helmdriver "helm.sh/helm/v4/pkg/storage/driver"
	batchv1 "k8s.io/api/batch/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"github.com/step-upgrade/step/test/harness"
)

// TestGeneratedHelmSequences takes a release through the same events twice, once with the helm program and once with
// step, and compares the objects, values and history after each. It allows no difference. So it draws nothing from the
// manual's table of differences: a revision that fails past its objects is followed by its fix, an installation
// does not fail before them, and an object that is to be kept says so in every revision.
func TestGeneratedHelmSequences(t *testing.T) {
	t.Parallel()
	const events = 6
	for seed := range uint64(helmSequences) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			w := newTwins(t, seed)
			for range events {
				w.nextEvent()
				w.compare()
			}
			if !w.failed {
				w.uninstallForGood()
				w.compare()
			}
		})
	}
}

// twins are two namespaces, each with the release. helm upgrades the one, and step the other.
type twins struct {
	dice
	t          *testing.T
	helm, step *harness.Site
	client     dynamic.Interface
	group      string
	serverSide bool

	templates map[string]string
	// upgrades counts those of the step so far. good are the revisions that have succeeded since the installation.
	upgrades, revision int
	good               []int
	// failed is set while the last revision is, and owesFix if that had applied its objects.
	failed, owesFix, reinstalls bool
}

func newTwins(t *testing.T, seed uint64) *twins {
	const maxHistory = "HELM_MAX_HISTORY=3"
	w := &twins{dice: dice{rand.New(rand.NewPCG(seed, 0))}, t: t, serverSide: seed%2 == 0}
	w.step = manifests(t).With(maxHistory)
	w.step.Binary = harness.PlainBinary()
	w.helm = server.Site(t).With(maxHistory)
	w.helm.Dir = w.step.Dir
	w.group = w.step.Namespace + ".example.com"
	config := rest.CopyConfig(server.Config)
	config.QPS = -1
	var err error
	w.client, err = dynamic.NewForConfig(config)
	harness.Must(t, err)
	w.step.Write(shopChart+"/Chart.yaml", "{apiVersion: v2, name: shop, version: 1.0.0}")
	w.step.Write(shopChart+"/values.yaml", chartDefaults)
	applyAs(w.step, storedIn(w.step, "v1"))
	harness.Eventually(t, "the kind Note", func() bool {
		_, err := server.Client.ServerResourcesForGroupVersion(w.group + "/v1")
		return err == nil
	})
	for _, s := range w.both() {
		endJobs(s)
	}
	return w
}

func (w *twins) both() []*harness.Site { return []*harness.Site{w.helm, w.step} }

// endJobs stands in for the Job controller.
func endJobs(s *harness.Site) {
	jobs := server.Client.BatchV1().Jobs(s.Namespace)
	events, err := jobs.Watch(s.T.Context(), metav1.ListOptions{ResourceVersion: "0"})
	harness.Must(s.T, err)
	go func() {
		for event := range events.ResultChan() {
			job, isJob := event.Object.(*batchv1.Job)
			if !isJob || event.Type != watch.Added {
				continue
			}
			how := "Complete"
			if job.Name == failingJob {
				how = "Failed"
			}
			// If this fails, so does the wait for the Job.
			_, _ = jobs.Patch(context.Background(), job.Name, types.MergePatchType, []byte(jobStatus(how)), metav1.PatchOptions{}, "status")
		}
	}()
}

func (w *twins) nextEvent() {
	installed := len(w.good) > 0
	switch {
	case w.revision == 0 && w.oneIn(3):
		w.installWithHelm()
	case installed && !w.failed && len(w.good) > 1 && w.good[len(w.good)-2] == w.revision-1 && w.oneIn(4):
		w.rollBack()
	case installed && !w.failed && w.oneIn(10):
		w.uninstall()
	default:
		w.editFromOutside()
		w.upgrade()
	}
}

func (w *twins) compare() {
	if diff := cmp.Diff(w.stateOf(w.helm), w.stateOf(w.step)); diff != "" {
		w.t.Fatalf("the two differ (-helm +step):\n%s", diff)
	}
}

// writeChart writes the next chart and its values. A failing hook is added for the given events, if any.
func (w *twins) writeChart(failsIn string) {
	if !w.owesFix {
		w.templates = w.dice.templates(w.group)
		w.step.Write("upgrades/v1.1/shop.yaml", w.values())
	}
	files := maps.Clone(w.templates)
	// No two charts are the same, so that the step never takes one for a resume.
	files[failingJob] = fmt.Sprintf("{{/* %d */}}", w.revision)
	if failsIn != "" {
		files[failingJob] += w.failingHook(failsIn)
	}
	for name, text := range files {
		w.step.Write(shopChart+"/templates/"+name+".yaml", text)
	}
	w.t.Logf("revision %d has the values %s and the templates %q", w.revision+1, w.step.Read("upgrades/v1.1/shop.yaml"), files)
}

func (w *twins) helmUpgrade(s *harness.Site) *harness.Process {
	args := []string{"upgrade", "shop", shopChart, "--install", "--reset-values", "-f", "upgrades/v1.1/shop.yaml", "--server-side=" + strconv.FormatBool(w.serverSide)}
	return s.StartHelm("helm4", w.forcing(args...)...)
}

// forcing keeps an outside edit from ending a sequence with a conflict.
func (w *twins) forcing(args ...string) []string {
	if w.serverSide {
		return append(args, "--force-conflicts")
	}
	return args
}

func (w *twins) succeeded() {
	w.revision++
	w.good = append(w.good, w.revision)
	w.failed = false
	w.owesFix = false
	w.reinstalls = false
}

func (w *twins) installWithHelm() {
	w.writeChart("")
	withHelm3 := !w.serverSide && w.oneIn(2)
	w.t.Logf("helm installs both; it is Helm 3: %t", withHelm3)
	for _, s := range w.both() {
		if withHelm3 {
			s.Helm("helm3", "install", "shop", shopChart, "-f", "upgrades/v1.1/shop.yaml")
		} else {
			w.helmUpgrade(s).Exits(0)
		}
	}
	w.succeeded()
}

func (w *twins) upgrade() {
	failsIn := ""
	switch {
	case w.reinstalls || !w.oneIn(3):
	case w.revision > 0 && w.oneIn(2):
		failsIn = "pre-upgrade"
	default:
		failsIn = "post-install,post-upgrade"
	}
	w.writeChart(failsIn)
	w.step.Write(shopStep, "# step: no-wait\n"+helmStep(fmt.Sprintf(", valuesFiles: [../shop.yaml], serverSide: %t", w.serverSide)))
	args := w.forcing("upgrade", "--to", fmt.Sprint("v1.1.", w.upgrades))
	if w.upgrades == 0 && w.revision > 0 {
		args = append(args, "--adopt")
	}
	w.upgrades++
	theirs := w.helmUpgrade(w.helm)
	if failsIn == "" {
		w.step.Step(0, args...)
		theirs.Exits(0)
		w.succeeded()
		return
	}
	w.step.Step(1, args...).Says(failingJob + ": failed")
	theirs.Exits(1)
	w.revision++
	w.failed = true
	w.owesFix = w.owesFix || strings.HasPrefix(failsIn, "post-") || len(w.good) == 0
}

func (w *twins) rollBack() {
	w.t.Log("helm rolls both back")
	for _, s := range w.both() {
		s.Helm("helm4", w.forcing("rollback", "shop")...)
	}
	w.succeeded()
}

func (w *twins) uninstall() {
	w.t.Log("helm uninstalls both, and keeps their history")
	for _, s := range w.both() {
		s.Helm("helm4", "uninstall", "shop", "--keep-history")
	}
	w.good = nil
	w.reinstalls = true
}

func (w *twins) uninstallForGood() {
	w.t.Log("each uninstalls its own")
	theirs := w.helm.StartHelm("helm4", "uninstall", "shop")
	w.step.Write(shopStep, action("Helm", "release: shop, uninstall: true"))
	w.step.Step(0, "upgrade", "--to", fmt.Sprint("v1.1.", w.upgrades))
	theirs.Exits(0)
}

func (w *twins) resources() map[string]schema.GroupVersionResource {
	return map[string]schema.GroupVersionResource{
		"configmaps":  {Version: "v1", Resource: "configmaps"},
		"secrets":     {Version: "v1", Resource: "secrets"},
		"deployments": {Group: "apps", Version: "v1", Resource: "deployments"},
		"jobs":        {Group: "batch", Version: "v1", Resource: "jobs"},
		"notes":       {Group: w.group, Version: "v1", Resource: "notes"},
	}
}

func (w *twins) editFromOutside() {
	for range w.IntN(4) {
		e := w.edit()
		w.t.Logf("someone edits both: %v", e)
		for _, s := range w.both() {
			objects := w.client.Resource(w.resources()[e.resource]).Namespace(s.Namespace)
			var err error
			if e.patch == "" {
				err = objects.Delete(w.t.Context(), e.name, metav1.DeleteOptions{})
			} else {
				_, err = objects.Patch(w.t.Context(), e.name, types.MergePatchType, []byte(e.patch), metav1.PatchOptions{FieldManager: "someone"})
			}
			if !apierrors.IsNotFound(err) {
				harness.Must(w.t, err)
			}
		}
	}
}

// twinState is all that is compared.
type twinState struct {
	Objects   map[string]map[string]any
	Revisions map[int]twinRevision
}

type twinRevision struct {
	Status, Method, Manifest string
	Values                   map[string]any
}

func (w *twins) stateOf(s *harness.Site) twinState {
	state := twinState{Objects: map[string]map[string]any{}, Revisions: map[int]twinRevision{}}
	for name, resource := range w.resources() {
		options := metav1.ListOptions{LabelSelector: "owner!=helm,!step.upgrade/record,!step.upgrade/inventory"}
		list, err := w.client.Resource(resource).Namespace(s.Namespace).List(w.t.Context(), options)
		harness.Must(w.t, err)
		for _, o := range list.Items {
			state.Objects[name+"/"+o.GetName()] = withoutIdentity(&o)
		}
	}
	stored, err := helmdriver.NewSecrets(server.Client.CoreV1().Secrets(s.Namespace)).Query(map[string]string{"owner": "helm"})
	if !errors.Is(err, helmdriver.ErrReleaseNotFound) {
		harness.Must(w.t, err)
	}
	for _, one := range stored {
		r := one.(*release.Release)
		state.Revisions[r.Version] = twinRevision{Status: r.Info.Status.String(), Method: r.ApplyMethod, Manifest: r.Manifest, Values: r.Config}
	}
	return state
}

// withoutIdentity leaves out what comes from an object's namespace, its UID or the time.
func withoutIdentity(o *unstructured.Unstructured) map[string]any {
	annotations := o.GetAnnotations()
	if annotations["meta.helm.sh/release-namespace"] == o.GetNamespace() {
		annotations["meta.helm.sh/release-namespace"] = "its own"
	}
	labels := o.GetLabels()
	if o.GetKind() == "Job" {
		labels = nil
		unstructured.RemoveNestedField(o.Object, "spec", "selector")
		unstructured.RemoveNestedField(o.Object, "spec", "template", "metadata")
	}
	o.Object["metadata"] = map[string]map[string]string{"labels": labels, "annotations": annotations}
	return o.Object
}
