// Package project_test holds the repository's own files to the code: Tekton resources, docs, imports and builds.
package project_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/bmatcuk/doublestar/v4"
	pipelinev1 "github.com/tektoncd/pipeline/pkg/apis/pipeline/v1"
	pipelinev1beta1 "github.com/tektoncd/pipeline/pkg/apis/pipeline/v1beta1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"knative.dev/pkg/apis"
	"sigs.k8s.io/yaml"

	"github.com/step-upgrade/step/internal/ci/tekton"
	"github.com/step-upgrade/step/test/harness"
)

func TestMain(m *testing.M) {
	harness.WithoutRaceDetector()
	os.Exit(harness.Main(m))
}

// resource decodes a document strictly, and validates it as Tekton's webhook would.
func resource(t *testing.T, where, document string) runtime.Object {
	t.Helper()
	var meta metav1.TypeMeta
	harness.Must(t, yaml.Unmarshal([]byte(document), &meta))
	object := map[string]runtime.Object{
		"Task": &pipelinev1.Task{}, "TaskRun": &pipelinev1.TaskRun{}, "Pipeline": &pipelinev1.Pipeline{}, "PipelineRun": &pipelinev1.PipelineRun{},
		"StepAction": &pipelinev1beta1.StepAction{}, "Secret": &corev1.Secret{}, "ServiceAccount": &corev1.ServiceAccount{}, "Role": &rbacv1.Role{}, "RoleBinding": &rbacv1.RoleBinding{},
	}[meta.Kind]
	if err := yaml.UnmarshalStrict([]byte(document), object); object == nil || err != nil {
		t.Fatalf("%s: a %q: %v", where, meta.Kind, err)
	}
	if checked, ok := object.(interface {
		apis.Defaultable
		apis.Validatable
		metav1.Object
	}); ok {
		checked.SetName(checked.GetName() + checked.GetGenerateName() + "x")
		checked.SetDefaults(t.Context())
		if err := checked.Validate(t.Context()); err != nil {
			t.Errorf("%s: %v", where, err)
		}
	}
	return object
}

// declares checks that every given param exists. Tekton ignores one that does not.
func declares(t *testing.T, where string, specs pipelinev1.ParamSpecs, given pipelinev1.Params) {
	t.Helper()
	for _, param := range given {
		if !slices.Contains(specs.GetNames(), param.Name) {
			t.Errorf("%s: there is no param %s", where, param.Name)
		}
	}
}

// checkStep holds each start of the binary to the level and the source, and each step to a pod without the working-dir-initializer.
func checkStep(t *testing.T, where string, command []string, workingDir string, env []corev1.EnvVar) {
	t.Helper()
	harness.Equal(t, where+": the workingDir", workingDir, "")
	if len(command) == 0 || command[0] == "cp" {
		return
	}
	harness.Equal(t, where+": the place of the level", slices.Index(command, tekton.LevelArgument()), 1)
	if !slices.ContainsFunc(env, func(v corev1.EnvVar) bool { return v.Name == tekton.VarSource }) {
		t.Errorf("%s lacks %s", where, tekton.VarSource)
	}
}

func checkResource(t *testing.T, where, document string) {
	t.Helper()
	task := resource(t, "the Task", harness.RepoFile(t, "tasks/step/step.yaml")).(*pipelinev1.Task)
	switch object := resource(t, where, document).(type) {
	case *pipelinev1.Task:
		for _, step := range object.Spec.Steps {
			if step.Script != "" || step.Timeout != nil || len(step.Command) == 0 {
				t.Errorf("%s: step %s needs a command, and no script or timeout", where, step.Name)
			}
			checkStep(t, where+": step "+step.Name, step.Command, step.WorkingDir, step.Env)
		}
	case *pipelinev1beta1.StepAction:
		checkStep(t, where, object.Spec.Command, object.Spec.WorkingDir, object.Spec.Env)
	case *pipelinev1.Pipeline:
		for _, use := range slices.Concat(object.Spec.Tasks, object.Spec.Finally) {
			declares(t, where, task.Spec.Params, use.Params)
		}
	case *pipelinev1.TaskRun:
		declares(t, where, task.Spec.Params, object.Spec.Params)
		harness.Equal(t, where+": the timeout", object.Spec.Timeout.Duration, 0)
	case *pipelinev1.PipelineRun:
		name := "pipelines/" + object.Spec.PipelineRef.Name + ".yaml"
		declares(t, where, resource(t, name, harness.RepoFile(t, name)).(*pipelinev1.Pipeline).Spec.Params, object.Spec.Params)
		harness.Equal(t, where+": the timeouts", object.Spec.Timeouts.Pipeline.Duration+object.Spec.Timeouts.Tasks.Duration, 0)
	}
}

func TestTektonResourcesAreValid(t *testing.T) {
	names, err := doublestar.Glob(os.DirFS(harness.Root()), "{tasks,stepactions,pipelines}/**/*.yaml")
	harness.Must(t, err)
	for _, name := range append(names, "examples/demo/pipelinerun.yaml") {
		if base := filepath.Base(name); base == "kustomization.yaml" || base == "images.yaml" || base == "default-image.yaml" {
			continue
		}
		for document := range strings.SplitSeq(harness.RepoFile(t, name), "\n---\n") {
			checkResource(t, name, document)
		}
	}
}

func TestGeneratedResources(t *testing.T) {
	s := harness.NewSite(t)
	generate := func(args ...string) harness.Result {
		r := s.Step(0, append([]string{"generate", "tekton", "--image", "registry.example.com:5000/step:1.0"}, args...)...).Omits("localhost/step")
		for document := range strings.SplitSeq(r.Stdout, "\n---\n") {
			checkResource(t, "generate", document)
		}
		return r
	}
	generate("--in", "123").Says(`namespace: "123"`, "namespace: kube-system", "resourceNames: [step-default-log]", "runAsUser").Omits("[leases]")
	generate("--allow-at-once").Says("resources: [leases]")
	s.Write("upgrades/step.yaml", "name: shop\nnamespace: records\n")
	generate("--openshift").Says("namespace: records", "resourceNames: [step-shop-log]", "runAsNonRoot").Omits("runAsUser", "runAsGroup", "fsGroup", "kube-system\n")
	s.Step(0, "generate", "tekton", "--image", "step", "-o", "json").Says(`"kind": "List"`, `"kind": "Pipeline"`)
	s.Step(2, "generate", "tekton").Says("needs --image")
	s.Step(2, "generate", "tekton", "--image", "a b\nkind: x")
}
