package manifest

import (
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/step-upgrade/step/internal/steps"
)

// workload is a built-in kind that holds a pod's spec.
type workload struct{ apiVersion, kind, podSpec string }

func workloads() []workload {
	const template = "spec.template.spec"
	return []workload{
		{"v1", "Pod", "spec"}, {"v1", "ReplicationController", template},
		{"apps/v1", "Deployment", template}, {"apps/v1", "ReplicaSet", template}, {"apps/v1", "StatefulSet", template}, {"apps/v1", "DaemonSet", template},
		{"batch/v1", "Job", template}, {"batch/v1", "CronJob", "spec.jobTemplate." + template},
	}
}

func (w workload) gvk() schema.GroupVersionKind {
	return schema.FromAPIVersionAndKind(w.apiVersion, w.kind)
}

func workloadOf(u *unstructured.Unstructured) (workload, bool) {
	if isCustom(u) {
		return workload{}, false
	}
	return workloadNamed(u.GetKind())
}

func workloadNamed(kind string) (workload, bool) {
	for _, w := range workloads() {
		if w.kind == kind {
			return w, true
		}
	}
	return workload{}, false
}

// podReferences lists, by the kind that they name, the paths within a pod's spec.
func podReferences() map[string][]string {
	paths := map[string][]string{
		"ConfigMap": {"volumes[*].configMap.name", "volumes[*].projected.sources[*].configMap.name"},
		"Secret": {
			"volumes[*].secret.secretName", "volumes[*].projected.sources[*].secret.name",
			"volumes[*].csi.nodePublishSecretRef.name", "imagePullSecrets[*].name",
		},
		"ServiceAccount":        {"serviceAccountName"},
		"PersistentVolumeClaim": {"volumes[*].persistentVolumeClaim.claimName"},
	}
	for _, containers := range []string{"containers[*].", "initContainers[*]."} {
		paths["ConfigMap"] = append(paths["ConfigMap"], containers+"env[*].valueFrom.configMapKeyRef.name", containers+"envFrom[*].configMapRef.name")
		paths["Secret"] = append(paths["Secret"], containers+"env[*].valueFrom.secretKeyRef.name", containers+"envFrom[*].secretRef.name")
	}
	return paths
}

// rules lists the paths at which objects of a kind refer to others.
func (l *Library) rules(kind schema.GroupKind) []steps.Reference {
	var rules []steps.Reference
	for _, rule := range l.settings.References {
		if rule.Kind.Matches(kind) {
			rules = append(rules, rule)
		}
	}
	if w, found := workloadNamed(kind.Kind); found {
		for to, paths := range podReferences() {
			for _, path := range paths {
				rules = append(rules, steps.Reference{Path: w.podSpec + "." + path, To: steps.KindName(to)})
			}
		}
	}
	return rules
}

// versionedSet holds a release's versioned objects, by name.
type versionedSet map[string][]*Object

func (l *Library) versionedIn(release *steps.Release) versionedSet {
	set := versionedSet{}
	for o := range l.objectsOf(release) {
		if o.policy.versioned {
			set[o.GetName()] = append(set[o.GetName()], o)
		}
	}
	return set
}

// reference is one field that names a versioned object.
type reference struct {
	to  *Object
	set func(name string)
}

// references finds the fields of u that name versioned objects.
func (l *Library) references(u *unstructured.Unstructured, versioned versionedSet) []reference {
	if len(versioned) == 0 {
		return nil
	}
	var found []reference
	for _, rule := range l.rules(u.GroupVersionKind().GroupKind()) {
		walk(u.Object, strings.Split(rule.Path, "."), func(name string, siblings fields, set func(string)) {
			namespace, _ := siblings["namespace"].(string)
			if namespace == "" {
				namespace = u.GetNamespace()
			}
			kind, typed := siblings["kind"].(string)
			for _, to := range versioned[name] {
				if rule.To.Matches(to.GroupVersionKind().GroupKind()) && (!typed || kind == to.GetKind()) && (to.GetNamespace() == namespace || l.unscoped[to]) {
					found = append(found, reference{to: to, set: set})
					return
				}
			}
		})
	}
	return found
}

// walk visits the text values at a path. For a field called "name", siblings is the map that holds it.
func walk(parent fields, path []string, visit func(value string, siblings fields, set func(string))) {
	key := strings.TrimSuffix(path[0], "[*]") // A list is gone through whether or not the path says so.
	values, each := parent[key].([]any)
	if !each {
		values = []any{parent[key]}
	}
	for i, value := range values {
		if child, isMap := value.(fields); isMap && len(path) > 1 {
			walk(child, path[1:], visit)
		}
		switch text, isText := value.(string); {
		case !isText || len(path) > 1:
		case each:
			visit(text, nil, func(name string) { values[i] = name })
		case key == "name":
			visit(text, parent, func(name string) { parent[key] = name })
		default:
			visit(text, nil, func(name string) { parent[key] = name })
		}
	}
}
