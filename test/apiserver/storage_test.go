package apiserver_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"github.com/step-upgrade/step/test/harness"
)

// storedIn is a CRD in a group of the site's own with some versions, of which it stores the last.
func storedIn(s *harness.Site, versions ...string) string {
	var list []string
	for i, name := range versions {
		list = append(list, fmt.Sprintf("{name: %s, served: true, storage: %t, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}", name, i == len(versions)-1))
	}
	return fmt.Sprintf("---\n{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: notes.%s.example.com},\n"+
		" spec: {group: %[1]s.example.com, names: {kind: Note, plural: notes}, scope: Namespaced, versions: [%s]}}\n", s.Namespace, strings.Join(list, ", "))
}

func notes(s *harness.Site, version string) dynamic.ResourceInterface {
	config := rest.CopyConfig(server.Config)
	config.QPS = -1
	return dynamic.NewForConfigOrDie(config).Resource(schema.GroupVersionResource{Group: s.Namespace + ".example.com", Version: version, Resource: "notes"}).Namespace(s.Namespace)
}

// oldNotes stores objects in v1, and writes a release that moves them to v2 and drops v1.
func oldNotes(s *harness.Site, count int) {
	s.Step(0, "baseline", "v1.0")
	applyAs(s, storedIn(s, "v1"), "--server-side", "--field-manager=step-default")
	s.Kubectl("wait", "--for=condition=Established", "crd/notes."+s.Namespace+".example.com")
	var group errgroup.Group
	group.SetLimit(32)
	api := notes(s, "v1")
	for i := range count {
		group.Go(func() error {
			note := &unstructured.Unstructured{Object: map[string]any{"apiVersion": s.Namespace + ".example.com/v1", "kind": "Note", "metadata": map[string]any{"name": fmt.Sprint("n", i)}, "text": "old"}}
			_, err := api.Apply(s.T.Context(), note.GetName(), note, metav1.ApplyOptions{FieldManager: "step-default"})
			return err
		})
	}
	harness.Must(s.T, group.Wait())
	s.Write("upgrades/v1.1/migrate/10-both.yaml", storedIn(s, "v1", "v2"))
	s.Write("upgrades/v1.1/migrate/20-move.yaml", action("MigrateStorage", "crd: notes."+s.Namespace+".example.com"))
	s.Write("upgrades/v1.1/apply/10-new.yaml", storedIn(s, "v2"))
}

func allStoredInV2(s *harness.Site, count int) {
	stored := server.Stored(s.T, "/registry/"+s.Namespace+".example.com/notes/")
	harness.Equal(s.T, "the objects in etcd", len(stored), count)
	for _, data := range stored {
		var object metav1.TypeMeta
		harness.Must(s.T, json.Unmarshal(data, &object))
		harness.Equal(s.T, "a stored version", object.APIVersion, s.Namespace+".example.com/v2")
	}
	harness.Equal(s.T, "the CRD's versions", field(s, "crd/notes."+s.Namespace+".example.com", ".spec.versions[*].name} {.status.storedVersions"), `v2 ["v2"]`)
}

func TestMigrateStorageSurvivesAKill(t *testing.T) {
	eachKill(t, func(s *harness.Site) { oldNotes(s, 2) }, func(s *harness.Site) { allStoredInV2(s, 2) })
}

// It runs alone, as it would starve the tests that keep time.
func TestMigrateStorageLosesNoEdit(t *testing.T) {
	const count, edited = 5000, 50
	s := server.Site(t)
	oldNotes(s, count)
	s.Write("upgrades/v1.1/apply/20-note.yaml", "{apiVersion: "+s.Namespace+".example.com/v2, kind: Note, metadata: {name: n4999, namespace: "+s.Namespace+"}, other: new}")
	p := s.Start("upgrade", "--to", "v1.1")
	p.AwaitLog("20-move.yaml started")
	api, edits := notes(s, "v2"), map[string][]string{}
	harness.Eventually(t, "v2", func() bool { _, err := api.Get(t.Context(), "n0", metav1.GetOptions{}); return err == nil })
	for i := 0; !p.Ended(); i++ {
		name, key := fmt.Sprint("n", i%edited*100), fmt.Sprint("edit", i)
		if _, err := api.Patch(t.Context(), name, types.MergePatchType, fmt.Appendf(nil, `{%q: true}`, key), metav1.PatchOptions{}); err == nil {
			edits[name] = append(edits[name], key)
		}
	}
	p.Exits(0).Says("5000 of 5000 objects rewritten").Omits("would fail")
	harness.Equal(t, "the objects that were edited", len(edits), edited)
	for name, keys := range edits {
		note, err := api.Get(t.Context(), name, metav1.GetOptions{})
		harness.Must(t, err)
		for _, key := range keys {
			harness.Equal(t, name+"."+key, note.Object[key], any(true))
		}
	}
	allStoredInV2(s, count)
	harness.Equal(t, "an object that was applied in the old version", field(s, "notes."+s.Namespace+".example.com/n4999", ".other"), "new")
	applyAs(s, "---\n{apiVersion: "+s.Namespace+".example.com/v2, kind: Note, metadata: {name: n0}, theirs: new}", "--server-side")
}

// Nothing was ever stored in v1, so the CRD may drop it without a migration.
func TestAManifestOutlivesTheVersionThatItWasAppliedIn(t *testing.T) {
	s := manifests(t)
	note := func(version, fields string) string {
		return fmt.Sprintf("---\n{apiVersion: %s.example.com/%s, kind: Note, metadata: {name: a}, %s}\n", s.Namespace, version, fields)
	}
	s.Write("upgrades/v1.1/apply/10-all.yaml", storedIn(s, "v1", "v2")+note("v1", "dropped: old, text: old"))
	s.Step(0, "upgrade", "--to", "v1.1")
	for _, version := range []string{"v1", "v2"} {
		_, err := notes(s, version).Patch(t.Context(), "a", types.MergePatchType, fmt.Appendf(nil, `{%q: "theirs"}`, version), metav1.PatchOptions{FieldManager: "other"})
		harness.Must(t, err)
	}
	applyAs(s, storedIn(s, "v2"), "--server-side", "--field-manager=step-default")
	s.Write("upgrades/v1.2/apply/10-all.yaml", storedIn(s, "v2")+note("v2", "text: new"))
	harness.Eventually(t, "v1 to be gone", func() bool {
		return strings.Contains(s.Step(0, "plan", "--to", "v1.2", "--diff").Stdout, "cannot be checked yet: its field managers")
	})
	s.Step(0, "upgrade", "--to", "v1.2")
	harness.Equal(t, "its fields", field(s, "notes."+s.Namespace+".example.com/a", `.dropped}{.text} {.metadata.managedFields[?(@.manager=="other")].fieldsV1`), `new {"f:v1":{},"f:v2":{}}`)
}

func TestPreflightOffersMigrateStorage(t *testing.T) {
	t.Parallel()
	s := server.Site(t)
	s.Write("upgrades/step.yaml", "strict: true\n")
	oldNotes(s, 1)
	s.Step(0, "plan", "--to", "v1.1")
	s.Remove("upgrades/v1.1/migrate/20-move.yaml")
	offer := regexp.MustCompile(`\{apiVersion.*\}`).FindString(s.Step(3, "upgrade", "--to", "v1.1").Says("it drops v1, in which objects may still be stored").Stderr)
	s.Write("upgrades/v1.1/migrate/20-move.yaml", offer)
	s.Step(0, "upgrade", "--to", "v1.1")
	allStoredInV2(s, 1)
}

func TestMigrateStorageTrimsNothingUnlessAllAreRewritten(t *testing.T) {
	t.Parallel()
	s := server.Site(t)
	oldNotes(s, 3)
	server.Intercept(s, func(w http.ResponseWriter, r *http.Request) bool {
		if strings.HasSuffix(r.URL.Path, "/notes/n1") {
			w.WriteHeader(http.StatusForbidden)
		}
		return strings.HasSuffix(r.URL.Path, "/notes/n1")
	})
	s.Step(1, "upgrade", "--to", "v1.1").Says("/n1: ")
	harness.Equal(t, "the stored versions", field(s, "crd/notes."+s.Namespace+".example.com", ".status.storedVersions"), `["v1","v2"]`)
}
