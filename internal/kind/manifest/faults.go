package manifest

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/step-upgrade/step/internal/kind/driver"
	"github.com/step-upgrade/step/internal/kube"
	"github.com/step-upgrade/step/internal/kube/object"
	"github.com/step-upgrade/step/internal/mask"
	"github.com/step-upgrade/step/internal/steps"
)

// This file finds, without a cluster, what must fail whatever runs before it.

// faults checks a step that has been read.
func (d *Driver) faults(a driver.Attempt) []steps.Finding {
	objects := d.objectsOf(a.Step)
	if len(objects) == 0 {
		problem := &steps.Problem{Path: a.Step.Path, Text: "has no object, as if the command that wrote it had failed"}
		return []steps.Finding{{Problem: problem, Fatal: !a.FollowsPrepare}}
	}
	var findings []steps.Finding
	for _, o := range objects {
		if o.Unknown != nil {
			continue
		}
		faults := append(duplicateKeys(o), object.Misspelt(o.GroupVersionKind()), badSecretKey(o), d.overwritesRecord(o, a.Adopt || a.Step.Options.Adopt))
		for _, fault := range faults {
			if fault != "" {
				findings = append(findings, o.WouldFail(true, fault))
			}
		}
	}
	return findings
}

func badSecretKey(o *object.Object) string {
	for key := range mask.SecretData(o.Unstructured) {
		if validation.IsConfigMapKey(key) != nil {
			return "it has a key with other characters than letters, digits, -, _ and a dot. " +
				"It is not shown, as it may be secret: an env file cannot hold a value of several lines"
		}
	}
	return ""
}

func (d *Driver) overwritesRecord(o *object.Object, adopt bool) string {
	if !(kube.Component{Record: d.Record}).IsRecord(o.Ref()) || o.Policy.Versioned {
		return ""
	}
	data, _ := o.Object["data"].(fields)
	if adopt || data["record"] != nil || o.Policy.Recreate || o.Policy.MaxAge > 0 {
		return "it would overwrite this component's own record; take it out of the manifest"
	}
	return ""
}

// keyedLists gives, by their paths, the keys of an object's lists that server-side apply takes for maps.
func keyedLists(o *object.Object) map[string][]string {
	name := []string{"name"}
	switch o.Kind() {
	case object.Service:
		return map[string][]string{"spec.ports": {"port", "protocol"}}
	case object.MutatingHooks, object.ValidatingHooks:
		return map[string][]string{"webhooks": name}
	case object.ServiceAccount:
		return map[string][]string{"secrets": name}
	}
	w, runsPods := object.WorkloadOf(o.Unstructured)
	if !runsPods {
		return nil
	}
	spec := w.PodSpec + "."
	lists := map[string][]string{
		spec + "volumes":                   name,
		spec + "imagePullSecrets":          name,
		spec + "hostAliases":               {"ip"},
		spec + "topologySpreadConstraints": {"topologyKey", "whenUnsatisfiable"},
	}
	for _, containers := range []string{spec + "containers", spec + "initContainers"} {
		lists[containers] = name
		lists[containers+".env"] = name
		lists[containers+".ports"] = []string{"containerPort", "protocol"}
		lists[containers+".volumeMounts"] = []string{"mountPath"}
	}
	return lists
}

func duplicateKeys(o *object.Object) (faults []string) {
	for path, keys := range keyedLists(o) {
		holders := []fields{o.Object}
		list := path
		if i := strings.LastIndex(path, "."); i >= 0 {
			holders = kube.MapsAt(o.Object, path[:i])
			list = path[i+1:]
		}
		for _, holder := range holders {
			seen := map[string]int{}
			for _, item := range kube.MapsAt(holder, list) {
				var parts []string
				for _, key := range keys {
					if value := item[key]; value != nil && (key != "protocol" || value != "TCP") {
						parts = append(parts, fmt.Sprintf("%s %v", key, value))
					}
				}
				id := strings.Join(parts, " and ")
				seen[id]++
				if seen[id] == 2 && id != "" {
					faults = append(faults, fmt.Sprintf("%s has a duplicate entry with %s; server-side apply allows only one, so keep the last", path, id))
				}
			}
		}
	}
	slices.Sort(faults)
	return faults
}
