package compare

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/step-upgrade/step/internal/checkpoint/store"
	"github.com/step-upgrade/step/internal/kube"
	"github.com/step-upgrade/step/internal/steps"
)

// This file turns objects into items, without what only tells how they came to be as they are.

var (
	uidForm = regexp.MustCompile(`[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}`)
	// allocated matches the fields that the API server fills in on a Service, unless a client has.
	allocated = regexp.MustCompile(`^spec\.(?:ports\[\d+\]\.)?(clusterIP|nodePort|healthCheckNodePort)(s\[\d+\])?$`)
)

// AddObjects adds a cluster's objects, oldest first. It changes them.
func (s *State) AddObjects(objects []*unstructured.Unstructured) {
	live := map[types.UID]bool{}
	for _, u := range objects {
		live[u.GetUID()] = true
	}
	for age, u := range objects {
		i := id{u.GroupVersionKind().GroupKind(), strings.TrimPrefix(u.GetNamespace()+"/"+u.GetName(), "/")}
		labels := u.GetLabels()
		switch {
		case slices.Contains([]string{"Event", "Event.events.k8s.io", "IPAddress.networking.k8s.io"}, i.kind.String()):
		case labels[store.RecordLabel] != "" || labels[kube.InventoryLabel] != "":
		case labels["owner"] == "helm" && s.addRelease(u):
		default:
			s.mask.Learn(u)
			it := itemOf(u, i.kind.String())
			for p, v := range it.fields {
				it.fields[p] = value{withoutUIDs(v.text, live), v.literal}
			}
			it.age = age
			s.add(i, it)
		}
	}
}

func (s *State) add(i id, it *item) {
	ignores := func(p path) bool {
		return s.ignores(func(ignored steps.Ignored) bool { return ignored.CoversField(i.kind, string(p)) })
	}
	maps.DeleteFunc(it.fields, func(p path, _ value) bool { return ignores(p) })
	if !ignores("") && !ignores(path(steps.ByName+i.last())) {
		s.items[i] = it
	}
}

// withoutUIDs leaves those that lead to no object.
func withoutUIDs(text string, live map[types.UID]bool) string {
	if strings.Count(text, "-") < 4 {
		return text
	}
	return uidForm.ReplaceAllStringFunc(text, func(uid string) string {
		if live[types.UID(uid)] {
			return "<uid>"
		}
		return uid
	})
}

func itemOf(u *unstructured.Unstructured, kind string) *item {
	annotations := u.GetAnnotations()
	it := &item{
		fields:    map[path]value{},
		generated: u.GetGenerateName() != "",
		fromHelm:  annotations[kube.HelmNameAnnotation]+annotations["helm.sh/hook"] != "",
	}
	managed := u.GetManagedFields()
	// The status of a custom resource, and the versions that a CRD has stored, may be a step's work.
	status, _ := u.Object["status"].(map[string]any)
	if u.GetKind() == kube.Definitions().Kind {
		it.flatten("status.storedVersions", status["storedVersions"])
	} else if !kube.BuiltInGroup(u.GroupVersionKind().Group) {
		delete(status, "conditions")
		delete(status, "observedGeneration")
		it.flatten("status", status)
	}
	kube.StripServerFields(u)
	for _, field := range [][]string{
		{"kind"},
		{"metadata", "name"},
		{"metadata", "namespace"},
		{"metadata", "annotations", "deprecated.daemonset.template.generation"},
	} {
		unstructured.RemoveNestedField(u.Object, field...)
	}
	it.flatten("", u.Object)

	for p, v := range it.fields {
		switch {
		case kind == "Secret" && strings.HasPrefix(string(p), "data."):
			plain, _ := base64.StdEncoding.DecodeString(v.text)
			it.hidden = "data."
			it.fields[p] = value{text: string(plain)}
		case kind == "Service" && v.text != "None" && allocated.MatchString(string(p)):
			if !isManaged(managed, allocated.FindStringSubmatch(string(p))[1]) {
				delete(it.fields, p)
			}
		}
	}
	return it
}

func isManaged(managed []metav1.ManagedFieldsEntry, field string) bool {
	return slices.ContainsFunc(managed, func(e metav1.ManagedFieldsEntry) bool {
		return e.FieldsV1 != nil && strings.Contains(e.FieldsV1.String(), `"f:`+field+`"`)
	})
}

// flatten adds the fields of decoded JSON. An empty map or list counts only as an entry of a list.
func (it *item) flatten(at path, decoded any) {
	switch v := decoded.(type) {
	case nil:
	case string:
		it.fields[at] = value{text: v}
	case map[string]any:
		for key, field := range v {
			it.flatten(path(strings.TrimPrefix(string(at)+"."+key, ".")), field)
		}
	case []any:
		for n, element := range v {
			before := len(it.fields)
			at := path(fmt.Sprintf("%s[%d]", at, n))
			it.flatten(at, element)
			if len(it.fields) == before {
				it.fields[at] = value{"{}", true}
			}
		}
	default:
		it.fields[at] = value{fmt.Sprint(v), true}
	}
}

// addRelease takes a Secret or a ConfigMap that may be a revision of a Helm release. Only the newest revision counts, and not its number.
func (s *State) addRelease(u *unstructured.Unstructured) bool {
	data := []byte(kube.Text(u.Object, "data", "release"))
	if u.GetKind() == "Secret" {
		data, _ = base64.StdEncoding.AppendDecode(nil, data)
	}
	unzipped, err := gzip.NewReader(base64.NewDecoder(base64.StdEncoding, bytes.NewReader(data)))
	var release struct {
		Name    string
		Version int
		Info    struct{ Status string }
		Chart   struct {
			Metadata struct{ Name, Version string }
		}
		Config map[string]any
	}
	if err != nil || json.NewDecoder(unzipped).Decode(&release) != nil {
		return false
	}
	if i := (id{releaseKind, u.GetNamespace() + "/" + release.Name}); release.Version > s.revisions[i] {
		chart := release.Chart.Metadata
		it := &item{
			hidden: "values",
			fields: map[path]value{"status": {text: release.Info.Status}, "chart": {text: chart.Name + " " + chart.Version}},
		}
		it.flatten("values", release.Config)
		s.revisions[i] = release.Version
		s.add(i, it)
	}
	return true
}
