package manifest

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/step-upgrade/step/internal/kube"
	"github.com/step-upgrade/step/internal/kube/object"
	"github.com/step-upgrade/step/internal/steps"
)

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
func (d *Driver) rules(kind schema.GroupKind) []steps.Reference {
	var rules []steps.Reference
	for _, rule := range d.Settings.References {
		if rule.Kind.Matches(kind) {
			rules = append(rules, rule)
		}
	}
	if w, found := object.WorkloadNamed(kind.Kind); found {
		for to, paths := range podReferences() {
			for _, path := range paths {
				rules = append(rules, steps.Reference{Path: w.PodSpec + "." + path, To: steps.KindName(to)})
			}
		}
	}
	return rules
}

// versionedSet holds a release's versioned objects, by name.
type versionedSet map[string][]*object.Object

func (d *Driver) versionedIn(release *steps.Release) versionedSet {
	set := versionedSet{}
	for o := range d.Objects.Of(release.Steps) {
		if o.Policy.Versioned {
			set[o.GetName()] = append(set[o.GetName()], o)
		}
	}
	return set
}

// reference is one field that names a versioned object.
type reference struct {
	to  *object.Object
	set func(name string)
}

// references finds the fields of u that name versioned objects.
func (d *Driver) references(u *unstructured.Unstructured, versioned versionedSet) []reference {
	if len(versioned) == 0 {
		return nil
	}
	var found []reference
	for _, rule := range d.rules(u.GroupVersionKind().GroupKind()) {
		walk(u.Object, strings.Split(rule.Path, "."), func(name string, siblings fields, set func(string)) {
			namespace, _ := siblings["namespace"].(string)
			if namespace == "" {
				namespace = u.GetNamespace()
			}
			kind, typed := siblings["kind"].(string)
			for _, to := range versioned[name] {
				if rule.To.Matches(to.GroupVersionKind().GroupKind()) && (!typed || kind == to.GetKind()) && (to.GetNamespace() == namespace || d.unscoped[to]) {
					found = append(found, reference{to: to, set: set})
					return
				}
			}
		})
	}
	return found
}

// earlyReference is one to a versioned object that only a later step applies.
type earlyReference struct {
	step     steps.ID
	from, to *object.Object
}

// mayBeMeant reports a migration's Job, which works on the cluster as the earlier version has left it.
func (e earlyReference) mayBeMeant() bool { return e.step.Stage() != steps.Apply && isJob(e.from) }

func (e earlyReference) problem() *steps.Problem {
	return e.from.Problemf("refers to %s %s, whose new version comes only in a later step, so it would get the old one; put that in this step or an earlier one",
		e.to.GetKind(), e.to.GetName())
}

// earlyReferences is for a release that has been read. An object that a later step applies again does not count.
func (d *Driver) earlyReferences(release *steps.Release) (found []earlyReference) {
	versioned := d.versionedIn(release)
	if len(versioned) == 0 {
		return nil
	}
	applied := map[kube.ID]bool{}
	for _, step := range slices.SortedFunc(slices.Values(release.Own()), func(a, b steps.Step) int { return release.CompareTurns(a.ID, b.ID) }) {
		for _, o := range d.objectsOf(step) {
			applied[o.ID()] = true
		}
		for _, o := range d.objectsOf(step) {
			found = slices.DeleteFunc(found, func(e earlyReference) bool { return e.from.ID() == o.ID() })
			references := d.references(o.Unstructured, versioned)
			if i := slices.IndexFunc(references, func(ref reference) bool { return !applied[ref.to.ID()] }); i >= 0 {
				found = append(found, earlyReference{step: step.ID, from: o, to: references[i].to})
			}
		}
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
		text, isText := value.(string)
		switch {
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
