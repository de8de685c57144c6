// Package crd tells what a new form of a CRD would do to the objects that are stored under the old one. It does no I/O.
package crd

import (
	"slices"

	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	structural "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/step-upgrade/step/internal/kube"
)

// Definition is a CRD.
type Definition struct{ *unstructured.Unstructured }

// Version is one of a CRD's.
type Version struct {
	Name            string
	Served, Storage bool
	schema          map[string]any
}

// Versions lists them as the CRD does.
func (d Definition) Versions() []Version {
	var versions []Version
	for _, v := range kube.MapsAt(d.Object, "spec.versions") {
		version := Version{Name: kube.Text(v, "name"), Served: v["served"] == true, Storage: v["storage"] == true}
		if schemas := kube.MapsAt(v, "schema.openAPIV3Schema"); schemas != nil {
			version.schema = schemas[0]
		}
		versions = append(versions, version)
	}
	return versions
}

// Version finds one by its name. It is zero if the CRD has none of that name.
func (d Definition) Version(name string) Version {
	return d.first(func(v Version) bool { return v.Name == name })
}

// Storage is the version in which objects are written.
func (d Definition) Storage() Version { return d.first(func(v Version) bool { return v.Storage }) }

// Readable is a version that is served, the storage version if that is. It is zero if there is none.
func (d Definition) Readable() Version {
	if storage := d.Storage(); storage.Served {
		return storage
	}
	return d.first(func(v Version) bool { return v.Served })
}

func (d Definition) first(matches func(Version) bool) Version {
	versions := d.Versions()
	if i := slices.IndexFunc(versions, matches); i >= 0 {
		return versions[i]
	}
	return Version{}
}

// Stored names the versions in which objects may be stored.
func (d Definition) Stored() []string {
	stored, _, _ := unstructured.NestedStringSlice(d.Object, "status", "storedVersions")
	return stored
}

// Resource is where its objects are served in a version.
func (d Definition) Resource(version string) kube.Resource {
	return kube.Resource{
		GroupVersionResource: schema.GroupVersionResource{
			Group:    kube.Text(d.Object, "spec", "group"),
			Version:  version,
			Resource: kube.Text(d.Object, "spec", "names", "plural"),
		},
		Kind:       kube.Text(d.Object, "spec", "names", "kind"),
		Namespaced: kube.Text(d.Object, "spec", "scope") == "Namespaced",
	}
}

// converts reports whether a webhook translates between its versions. Without one, only apiVersion changes.
func (d Definition) converts() bool {
	return kube.Text(d.Object, "spec", "conversion", "strategy") == "Webhook"
}

// parse reads a version's schema as the API server does. One without a schema takes anything.
func (v Version) parse() (*structural.Structural, error) {
	if v.schema == nil {
		return &structural.Structural{Extensions: structural.Extensions{XPreserveUnknownFields: true}}, nil
	}
	var written apiextensionsv1.JSONSchemaProps
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(v.schema, &written); err != nil {
		return nil, err
	}
	var internal apiextensions.JSONSchemaProps
	if err := apiextensionsv1.Convert_v1_JSONSchemaProps_To_apiextensions_JSONSchemaProps(&written, &internal, nil); err != nil {
		return nil, err
	}
	return structural.NewStructural(&internal)
}
