//go:build e2e

// Package e2e_test runs real PipelineRuns, pods and workflows on the cluster that KUBECONFIG names.
package e2e_test

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	pipelinev1 "github.com/tektoncd/pipeline/pkg/apis/pipeline/v1"
	tektonclient "github.com/tektoncd/pipeline/pkg/client/clientset/versioned/typed/pipeline/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"

	"github.com/step-upgrade/step/test/harness"
)

func TestMain(m *testing.M) { os.Exit(harness.Main(m)) }

func image() string { return cmp.Or(os.Getenv("TEST_IMAGE"), "localhost/step:dev") }
func busybox() string {
	return cmp.Or(os.Getenv("TEST_TOOLBOX_IMAGE"), "docker.io/library/busybox:1.37")
}

// offered is something that hack/lab provides and another cluster may not. In CI, its absence is a failure.
func offered(t testing.TB, variable, what string) string {
	t.Helper()
	if os.Getenv(variable) == "" && os.Getenv("CI") != "" {
		t.Fatalf("%s is not set: %s", variable, what)
	} else if os.Getenv(variable) == "" {
		t.Skipf("%s is not set: %s", variable, what)
	}
	return os.Getenv(variable)
}

func hostAddress(t testing.TB) string {
	return offered(t, "TEST_HOST_ADDRESS", "an address of this machine that pods can reach")
}

// script notes each attempt as a ConfigMap, which works from a pod and from a shell alike.
// It fails while a ConfigMap fail-<its name> exists, and waits while hold-<its name> does.
const script = `#!/bin/sh
name=$(basename "$STEP_ID" .sh)
kubectl -n "$NS" create configmap "ran-$name-$STEP_ATTEMPT" || exit 99
has() { kubectl -n "$NS" get configmap "$1" >/dev/null 2>&1; }
while has "hold-$name"; do sleep 1; done
! has "fail-$name" || exit 7
`

// place is a restricted namespace with pipelines/ installed, and a workspace whose record lies there.
type place struct {
	*harness.Site
	t      testing.TB
	config *api.Config
	core   *kubernetes.Clientset
	tekton *tektonclient.TektonV1Client
	seen   []string
}

func connect(t testing.TB) *place {
	t.Helper()
	config, err := clientcmd.NewDefaultClientConfigLoadingRules().Load()
	harness.Must(t, err)
	harness.Must(t, api.FlattenConfig(config))
	rest, err := clientcmd.NewDefaultClientConfig(*config, nil).ClientConfig()
	harness.Must(t, err)
	p := &place{Site: harness.NewSite(t), t: t, config: config, core: kubernetes.NewForConfigOrDie(rest), tekton: tektonclient.NewForConfigOrDie(rest)}
	p.UseKubeconfig(config)

	// The image is set the way the docs say to.
	for _, folder := range []string{"tasks", "stepactions", "pipelines", "examples"} {
		harness.Must(t, os.CopyFS(p.Path(folder), os.DirFS(filepath.Join(harness.Root(), folder))))
	}
	cut := strings.LastIndex(image(), ":")
	p.Write("pipelines/kustomization.yaml", p.Read("pipelines/kustomization.yaml")+
		fmt.Sprintf("images:\n  - {name: localhost/step, newName: %q, newTag: %q}\n", image()[:cut], image()[cut+1:]))
	return p
}

func (p *place) removeNamespace(name string) {
	_ = p.core.CoreV1().Namespaces().Delete(context.Background(), name, metav1.DeleteOptions{})
}

// newNamespace is a place in which nothing is installed yet.
func newNamespace(t *testing.T) *place {
	t.Helper()
	t.Parallel()
	return ownNamespace(t)
}

func ownNamespace(t testing.TB) *place {
	t.Helper()
	p := connect(t)
	namespace, err := p.core.CoreV1().Namespaces().Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{
		GenerateName: "step-e2e-", Labels: map[string]string{"pod-security.kubernetes.io/enforce": "restricted"},
	}}, metav1.CreateOptions{})
	harness.Must(t, err)
	p.Namespace = namespace.Name
	t.Cleanup(func() { p.removeNamespace(p.Namespace) })
	return p
}

func newPlace(t *testing.T, scripts ...string) *place {
	t.Helper()
	p := newNamespace(t)
	p.install(scripts...)
	return p
}

func (p *place) install(scripts ...string) {
	p.Kubectl("apply", "-k", "pipelines")
	p.Write("upgrades/step.yaml", fmt.Sprintf("namespace: %s\nenv: {NS: %[1]s}\n", p.Namespace))
	for _, name := range scripts {
		p.Write("upgrades/"+name, script)
	}
}

// tree puts folders of the workspace in a new ConfigMap, and binds that as the source.
func (p *place) tree(folders ...string) pipelinev1.WorkspaceBinding {
	p.t.Helper()
	object := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{GenerateName: "tree-"}, Data: map[string]string{}}
	source := &corev1.ConfigMapVolumeSource{}
	for _, folder := range append(folders, "upgrades") {
		harness.Must(p.t, fs.WalkDir(os.DirFS(p.Dir), folder, func(path string, entry fs.DirEntry, err error) error {
			if err == nil && !entry.IsDir() {
				key := strings.ReplaceAll(path, "/", "_")
				object.Data[key], source.Items = p.Read(path), append(source.Items, corev1.KeyToPath{Key: key, Path: path})
			}
			return err
		}))
	}
	object, err := p.core.CoreV1().ConfigMaps(p.Namespace).Create(p.t.Context(), object, metav1.CreateOptions{})
	harness.Must(p.t, err)
	source.Name = object.Name
	return pipelinev1.WorkspaceBinding{Name: "source", ConfigMap: source}
}

// params reads name=value pairs. A value in brackets is an array.
func params(pairs ...string) pipelinev1.Params {
	var list pipelinev1.Params
	for _, pair := range pairs {
		name, text, _ := strings.Cut(pair, "=")
		value := pipelinev1.ParamValue{Type: pipelinev1.ParamTypeString, StringVal: text}
		if strings.HasPrefix(text, "[") {
			value = pipelinev1.ParamValue{Type: pipelinev1.ParamTypeArray, ArrayVal: strings.Fields(strings.Trim(text, "[]"))}
			if blank := slices.Index(value.ArrayVal, "''"); blank >= 0 {
				value.ArrayVal[blank] = ""
			}
		}
		list = append(list, pipelinev1.Param{Name: name, Value: value})
	}
	return list
}

func (p *place) start(pipeline string, workspaces []pipelinev1.WorkspaceBinding, pairs ...string) string {
	p.t.Helper()
	run, err := p.tekton.PipelineRuns(p.Namespace).Create(p.t.Context(), &pipelinev1.PipelineRun{
		ObjectMeta: metav1.ObjectMeta{GenerateName: "upgrade-"},
		Spec: pipelinev1.PipelineRunSpec{
			PipelineRef: &pipelinev1.PipelineRef{Name: pipeline}, Params: params(pairs...), Workspaces: workspaces,
			TaskRunTemplate: pipelinev1.PipelineTaskRunTemplate{ServiceAccountName: "step"},
			Timeouts:        &pipelinev1.TimeoutFields{Pipeline: &metav1.Duration{}, Tasks: &metav1.Duration{}},
		},
	}, metav1.CreateOptions{})
	harness.Must(p.t, err)
	return run.Name
}

func (p *place) upgrade(pairs ...string) string {
	p.t.Helper()
	return p.start("step-upgrade", []pipelinev1.WorkspaceBinding{p.tree()}, pairs...)
}

// ends waits for a run, checks whether it succeeded, and returns its results.
func (p *place) ends(name string, succeeds bool) map[string]string {
	p.t.Helper()
	var run *pipelinev1.PipelineRun
	harness.Slowly(p.t, "PipelineRun "+name, func() bool {
		var err error
		run, err = p.tekton.PipelineRuns(p.Namespace).Get(p.t.Context(), name, metav1.GetOptions{})
		return err == nil && run.IsDone()
	})
	if run.IsSuccessful() != succeeds {
		p.t.Fatalf("PipelineRun %s: %s\n%s", name, run.Status.Conditions[0].Message, p.logs(name))
	}
	results := map[string]string{}
	for _, result := range run.Status.Results {
		results[result.Name] = result.Value.StringVal
	}
	return results
}

func (p *place) logs(run string) string {
	r := p.Launch(p.Command("env", "kubectl", "-n", p.Namespace, "logs", "--all-containers", "--prefix", "--tail=-1", "--ignore-errors", "-l", "tekton.dev/pipelineRun="+run)).Wait()
	return r.Stdout + r.Stderr
}

func (p *place) attempts() []string {
	var names []string
	for name := range strings.FieldsSeq(p.Kubectl("get", "configmaps", "-o", "name")) {
		if name, found := strings.CutPrefix(name, "configmap/ran-"); found && !slices.Contains(p.seen, name) {
			names = append(names, name)
		}
	}
	return names
}

// ran checks the attempts since the last check, as <name>-<attempt> in order of name.
func (p *place) ran(want ...string) {
	p.t.Helper()
	got := p.attempts()
	if p.seen = append(p.seen, got...); !slices.Equal(got, want) {
		p.t.Fatalf("ran %q, want %q", got, want)
	}
}

func (p *place) awaitAttempt(name string) {
	p.t.Helper()
	harness.Slowly(p.t, name, func() bool { return slices.Contains(p.attempts(), name) })
}

func (p *place) set(flag string)   { p.Kubectl("create", "configmap", flag) }
func (p *place) unset(flag string) { p.Kubectl("delete", "configmap", flag) }

func (p *place) recordField(path string) string {
	return p.Kubectl("get", "configmap/step-default", "-o", "jsonpath={"+path+"}")
}
