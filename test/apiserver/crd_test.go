package apiserver_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/step-upgrade/step/test/harness"
)

// This file has the tests of what a new form of a CRD may do to stored objects.

func gadgetCRD(s *harness.Site, schema string) string {
	definition, _ := widgets(s, schema)
	return definition
}

func gadgetsName(s *harness.Site) string { return "gadgets." + s.Namespace + ".example.com" }

// storeGadget makes an object as a user would, once the server takes it.
func storeGadget(s *harness.Site, fields string) {
	s.T.Helper()
	s.Kubectl("wait", "--for=condition=Established", "crd/"+gadgetsName(s))
	s.Write("gadget.yaml", fmt.Sprintf("---\n{apiVersion: %s.example.com/v1, kind: Gadget, metadata: {name: g}, %s}", s.Namespace, fields))
	harness.Eventually(s.T, "the kind to be served", func() bool {
		return s.Command("kubectl", "-n", s.Namespace, "create", "-f", "gadget.yaml").Run() == nil
	})
}

const (
	withSize   = "size: {type: string}"
	withColour = "colour: {type: string}"
	gadgetStep = "upgrades/v1.2/apply/10-crd.yaml"
)

func withAStoredGadget(t *testing.T) *harness.Site {
	s := manifests(t)
	s.Write("upgrades/v1.1/apply/10-crd.yaml", gadgetCRD(s, withSize+", "+withColour))
	s.Step(0, "upgrade", "--to", "v1.1")
	storeGadget(s, "size: large")
	return s
}

func TestACRDMayNotHarmItsStoredObjects(t *testing.T) {
	s := withAStoredGadget(t)
	for schema, harm := range map[string]string{
		withColour:                            "/g would lose size",
		"size: {type: string, enum: [small]}": "/g would be rejected, as size is not valid",
	} {
		s.Write(gadgetStep, gadgetCRD(s, schema))
		s.Step(3, "upgrade", "--to", "v1.2").Says(harm, "# step: drops-fields "+gadgetsName(s), "Nothing was run").Omits("large")
	}

	// An earlier step may change the objects, so only the step itself can tell.
	s.Write(gadgetStep, gadgetCRD(s, withColour))
	s.Scripts("v1.2/migrate/10-first.sh")
	s.Step(0, "plan", "--to", "v1.2", "--diff").Says("would fail", "/g would lose size")
	s.Step(1, "upgrade", "--to", "v1.2").Says("/g would lose size")
	harness.Equal(t, "the field", field(s, gadget(s), ".size"), "large")

	s.Write(gadgetStep, "# step: drops-fields "+gadgetsName(s)+"\n"+gadgetCRD(s, withColour))
	s.Step(0, "upgrade")
}

func TestACRDMayDropWhatNoObjectHas(t *testing.T) {
	s := withAStoredGadget(t)
	s.Write("upgrades/step.yaml", s.Read("upgrades/step.yaml")+"strict: true\n")
	s.Write(gadgetStep, gadgetCRD(s, withSize))
	s.Step(0, "upgrade", "--to", "v1.2").Omits("WRN")

	s.Write("upgrades/v1.3/migrate/10-clear.yaml", action("Patch", "objects: [{kind: "+gadgetsName(s)+", name: g}], patch: {size: null}"))
	s.Write("upgrades/v1.3/apply/10-crd.yaml", gadgetCRD(s, withColour))
	s.Step(0, "upgrade", "--to", "v1.3").Omits("WRN")
}

func TestAReleaseMayRenameAFieldOfItsOwnObject(t *testing.T) {
	s := manifests(t)
	before, own := widgets(s, withSize+", note: {type: string}")
	s.Write("upgrades/v1.1/apply/10-crd.yaml", before+own+"size: large\n")
	s.Step(0, "upgrade", "--to", "v1.1")
	s.Write(gadgetStep, gadgetCRD(s, withColour)+own+"colour: red\n")

	s.Kubectl("patch", gadget(s), "--type=merge", "-p", `{"note": "by hand"}`)
	s.Step(3, "upgrade", "--to", "v1.2").Says("/g would lose note.")
	s.Kubectl("patch", gadget(s), "--type=merge", "-p", `{"note": null}`)
	s.Step(0, "upgrade", "--to", "v1.2")
	harness.Equal(t, "the new field", field(s, gadget(s), ".colour"), "red")
}

func forbidListing(s *harness.Site, resource string) {
	server.Intercept(s, func(w http.ResponseWriter, r *http.Request) bool {
		hidden := strings.HasSuffix(r.URL.Path, "/"+resource)
		if hidden {
			http.Error(w, "not allowed", http.StatusForbidden)
		}
		return hidden
	})
}

func TestWithoutSightOfItsObjectsACRDMayOnlyGrow(t *testing.T) {
	s := withAStoredGadget(t)
	forbidListing(s, "gadgets")
	s.Write(gadgetStep, gadgetCRD(s, withSize))
	s.Step(3, "upgrade", "--to", "v1.2").Says("it drops colour, and whether one of them has that cannot be seen")
	s.Write(gadgetStep, gadgetCRD(s, withSize+", "+withColour+", weight: {type: string}"))
	s.Step(0, "upgrade", "--to", "v1.2").Says("drops no field, but its objects could not be checked")
}

// bareChart writes a chart of some files, and a Helm step of the same release for it.
func bareChart(s *harness.Site, release, options string, files map[string]string) {
	s.Write("upgrades/"+release+"/chart/Chart.yaml", "{apiVersion: v2, name: shop, version: 1.0.0}")
	for name, text := range files {
		s.Write("upgrades/"+release+"/chart/"+name, text)
	}
	s.Write("upgrades/"+release+"/apply/10-shop.yaml", "# step: no-wait\n"+helmStep(options))
}

func gadgetFields(s *harness.Site) string {
	return field(s, "crd/"+gadgetsName(s), ".spec.versions[0].schema.openAPIV3Schema.properties.*.type")
}

func TestAChartDoesNotShrinkSomeoneElsesCRD(t *testing.T) {
	s := manifests(t)
	applyAs(s, gadgetCRD(s, withSize+", "+withColour))
	for _, release := range []string{"v1.1", "v1.2"} {
		bareChart(s, release, "", map[string]string{"crds/gadgets.yaml": gadgetCRD(s, withSize)})
		s.Step(0, "upgrade", "--to", release).Says("is not updated, as someone else has installed it with the field colour")
		harness.Equal(t, "the fields", gadgetFields(s), "string string")
	}
}

func TestAChartShrinksItsOwnCRDWhoeverAppliedIt(t *testing.T) {
	s := manifests(t)
	bareChart(s, "v1.1", "", map[string]string{"crds/gadgets.yaml": gadgetCRD(s, withSize+", "+withColour)})
	applyAs(s, gadgetCRD(s, withSize+", "+withColour))
	s.Helm("helm3", "install", "shop", "upgrades/v1.1/chart")
	bareChart(s, "v1.1", "", map[string]string{"crds/gadgets.yaml": gadgetCRD(s, withSize)})
	s.Step(0, "upgrade", "--to", "v1.1").Omits("WRN")
	harness.Equal(t, "the fields", gadgetFields(s), "string")
}

func TestAChartsCRDRetiresAVersionWithNoForce(t *testing.T) {
	s := manifests(t)
	s.Write("upgrades/step.yaml", s.Read("upgrades/step.yaml")+"strict: true\n")
	name := "notes." + s.Namespace + ".example.com"
	bareChart(s, "v1.1", "", map[string]string{"crds/notes.yaml": storedIn(s, "v1")})
	s.Step(0, "upgrade", "--to", "v1.1")
	bareChart(s, "v1.2", "", map[string]string{"crds/notes.yaml": storedIn(s, "v2")})
	s.Step(3, "upgrade", "--to", "v1.2").Says("First apply a CRD that has both versions and stores the new one")

	s.Write("upgrades/v1.2/migrate/10-both.yaml", storedIn(s, "v1", "v2"))
	s.Write("upgrades/v1.2/migrate/20-store.yaml", action("MigrateStorage", "crd: "+name))
	s.Step(0, "upgrade", "--to", "v1.2").Omits("WRN")
	harness.Equal(t, "its versions", field(s, "crd/"+name, ".spec.versions[*].name} {.status.storedVersions[*]"), "v2 v2")
}

func TestMigrateStorageKeepsAVersionThatAnOrphanIsStoredIn(t *testing.T) {
	t.Parallel()
	s := server.Site(t)
	oldNotes(s, 1)
	gone := s.Namespace + "-gone"
	s.Kubectl("create", "namespace", gone)
	s.Write("orphan.yaml", fmt.Sprintf("---\n{apiVersion: %s.example.com/v1, kind: Note, metadata: {name: orphan, namespace: %s}}", s.Namespace, gone))
	s.Kubectl("create", "-f", "orphan.yaml", "-n", gone)
	s.Kubectl("delete", "namespace", gone, "--wait=false")
	s.Write("emptied.json", fmt.Sprintf(`{"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": %q}, "spec": {"finalizers": []}}`, gone))
	s.Kubectl("replace", "--raw", "/api/v1/namespaces/"+gone+"/finalize", "-f", "emptied.json")
	s.Kubectl("delete", "namespace", gone, "--ignore-not-found")

	s.Step(1, "upgrade", "--to", "v1.1").Says(gone+"/orphan: is still stored", "create that namespace again")
	harness.Equal(t, "the stored versions", field(s, "crd/notes."+s.Namespace+".example.com", ".status.storedVersions[*]"), "v1 v2")
	s.Kubectl("create", "namespace", gone)
	s.Step(0, "upgrade")
}

func TestADiffSumsASchemaUp(t *testing.T) {
	s := manifests(t)
	applyAs(s, gadgetCRD(s, "spec: {type: object, properties: {old: {type: string}, size: {type: integer}}}"))
	s.Write("upgrades/v1.1/apply/10-crd.yaml", "# step: force-conflicts\n"+
		gadgetCRD(s, "spec: {type: object, description: New words, properties: {new: {type: string}, size: {type: integer, minimum: 1}}}"))
	s.Step(0, "plan", "--to", "v1.1", "--diff").
		Says("version v1: fields: 1 added, 1 removed, 1 with other rules", "- spec.old", "+ spec.new", "~ spec.size").Omits("New words", "openAPIV3Schema")
}
