package manifest

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/step-upgrade/step/internal/kube"
	"github.com/step-upgrade/step/internal/mask"
	"github.com/step-upgrade/step/internal/steps"
)

// This file finds, without a cluster, what must fail whatever runs before it.

// Finding is something that is wrong with a step that has yet to run.
type Finding struct {
	*steps.Problem
	// Fatal is set if no earlier step can settle it.
	Fatal bool
}

func wouldFail(o *Object, fatal bool, format string, args ...any) Finding {
	return Finding{Problem: o.problem("would fail: "+format, args...), Fatal: fatal}
}

// Faults checks a step of a checked release. record is the ConfigMap that holds the component's record, if there is one.
func (l *Library) Faults(step steps.Step, record kube.Ref, adopt bool) (findings []Finding) {
	objects := l.parsed[keyOf(step)]
	if len(objects) == 0 {
		return []Finding{{Problem: &steps.Problem{Path: step.Path, Text: "has no object; did the command that wrote it fail?"}}}
	}
	for _, o := range objects {
		if o.unknown != nil {
			continue
		}
		faults := duplicateKeys(o)
		if why := misspelt(o.GroupVersionKind()); why != "" {
			faults = append(faults, why)
		}
		for key := range mask.SecretData(o.Unstructured) {
			if validation.IsConfigMapKey(key) != nil {
				faults = append(faults, "it has a key with other characters than letters, digits, -, _ and a dot. It is not shown, as it may be secret: an env file cannot hold a value of several lines")
				break
			}
		}
		if data, _ := o.Object["data"].(fields); kube.RefOf(o.Unstructured) == record && !o.policy.versioned && (adopt || data["record"] != nil || o.policy.recreate || o.policy.maxAge > 0) {
			faults = append(faults, "it would overwrite this component's own record; take it out of the manifest")
		}
		for _, fault := range faults {
			findings = append(findings, wouldFail(o, true, "%s", l.mask.Message(fault)))
		}
	}
	return findings
}

// misspelt explains a kind that a built-in group does not have, where it resembles one that it has or belongs in another.
// Any other may be newer than this build.
func misspelt(kind schema.GroupVersionKind) string {
	if !scheme.Scheme.IsGroupRegistered(kind.Group) || scheme.Scheme.Recognizes(kind) || len(scheme.Scheme.VersionsForGroupKind(kind.GroupKind())) > 0 {
		return ""
	}
	var homes []string
	for known := range scheme.Scheme.AllKnownTypes() {
		if known.Group == kind.Group && (strings.EqualFold(known.Kind, kind.Kind) || (steps.IsTypo(kind.Kind, known.Kind) && !strings.HasSuffix(known.Kind, "List"))) {
			return fmt.Sprintf("%s has no such kind; did you mean %s?", kind.GroupVersion(), known.Kind)
		}
		if known.Kind == kind.Kind && !strings.Contains(known.Version, "a") && !strings.Contains(kind.Group, ".") {
			homes = append(homes, known.GroupVersion().String())
		}
	}
	if homes == nil {
		return ""
	}
	return fmt.Sprintf("%s has no such kind; it is in %s", kind.GroupVersion(), slices.Max(homes))
}

// keyedLists gives, by their paths, the keys of an object's lists that server-side apply takes for maps.
func keyedLists(o *Object) map[string][]string {
	name := []string{"name"}
	switch kindOf(o.Unstructured) {
	case kindService:
		return map[string][]string{"spec.ports": {"port", "protocol"}}
	case kindMutatingHooks, kindValidatingHooks:
		return map[string][]string{"webhooks": name}
	case "ServiceAccount":
		return map[string][]string{"secrets": name}
	}
	w, runsPods := workloadOf(o.Unstructured)
	if !runsPods {
		return nil
	}
	spec := w.podSpec + "."
	lists := map[string][]string{
		spec + "volumes": name, spec + "imagePullSecrets": name, spec + "hostAliases": {"ip"}, spec + "topologySpreadConstraints": {"topologyKey", "whenUnsatisfiable"},
	}
	for _, containers := range []string{spec + "containers", spec + "initContainers"} {
		lists[containers], lists[containers+".env"] = name, name
		lists[containers+".ports"], lists[containers+".volumeMounts"] = []string{"containerPort", "protocol"}, []string{"mountPath"}
	}
	return lists
}

func duplicateKeys(o *Object) (faults []string) {
	for path, keys := range keyedLists(o) {
		holders, list := []fields{o.Object}, path
		if i := strings.LastIndex(path, "."); i >= 0 {
			holders, list = mapsAt(o.Object, path[:i]), path[i+1:]
		}
		for _, holder := range holders {
			seen := map[string]int{}
			for _, item := range mapsAt(holder, list) {
				var parts []string
				for _, key := range keys {
					if value := item[key]; value != nil && (key != "protocol" || value != "TCP") {
						parts = append(parts, fmt.Sprintf("%s %v", key, value))
					}
				}
				id := strings.Join(parts, " and ")
				if seen[id]++; seen[id] == 2 && id != "" {
					faults = append(faults, fmt.Sprintf("%s has a duplicate entry with %s; server-side apply allows only one, so keep the last", path, id))
				}
			}
		}
	}
	slices.Sort(faults)
	return faults
}
