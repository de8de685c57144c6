package apiserver_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/step-upgrade/step/test/harness"
)

// This file generates releases that move, drop and hand over objects, and checks that none of those that are protected is lost.

// lossPlace is where a release has an object.
type lossPlace string

const (
	nowhere        lossPlace = ""
	earlyManifest  lossPlace = "apply/10-early.yaml"
	lateManifest   lossPlace = "apply/50-late.yaml"
	oneOffManifest lossPlace = "migrate/20-once.yaml"
	chartA         lossPlace = "a/templates/"
	chartB         lossPlace = "b/templates/"
	hookOfA        lossPlace = "a/templates/hook-"
	hookOfB        lossPlace = "b/templates/hook-"
	crdsOfB        lossPlace = "b/crds/"
)

func (p lossPlace) chart() string {
	if chart, _, _ := strings.Cut(string(p), "/"); len(chart) == 1 {
		return chart
	}
	return ""
}

func (p lossPlace) isHook() bool { return p == hookOfA || p == hookOfB }

// lossObject is one that the releases pass around.
type lossObject struct {
	kind, name string
	// text has a %s for further annotations.
	text      string
	protected bool

	place lossPlace
	uid   string
}

func lossObjects(s *harness.Site) []*lossObject {
	v1 := func(kind, name, annotation, body string) string {
		return fmt.Sprintf("---\n{apiVersion: v1, kind: %s, metadata: {name: %s, annotations: {%s%%s}}, %s}\n", kind, name, annotation, body)
	}
	own := s.Namespace + "-own"
	const storage = "spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}"
	definition := strings.Replace(gadgetCRD(s, withSize), ".example.com}", ".example.com, annotations: {%s}}", 1)
	return []*lossObject{
		{kind: "PersistentVolumeClaim", name: "data", text: v1("PersistentVolumeClaim", "data", "", storage), protected: true},
		{kind: "Namespace", name: own, text: v1("Namespace", own, "", ""), protected: true},
		{kind: "CustomResourceDefinition", name: gadgetsName(s), text: definition, protected: true},
		{kind: "Secret", name: "ours", text: v1("Secret", "ours", `step.upgrade/keep: "true", `, ""), protected: true},
		{kind: "Secret", name: "helms", text: v1("Secret", "helms", "helm.sh/resource-policy: keep, ", ""), protected: true},
		{kind: "ConfigMap", name: "one", text: v1("ConfigMap", "one", "", "")},
		{kind: "ConfigMap", name: "two", text: v1("ConfigMap", "two", "", "")},
		{kind: "ServiceAccount", name: "three", text: v1("ServiceAccount", "three", "", "")},
	}
}

// lossHistory is one sequence of releases.
type lossHistory struct {
	*harness.Site
	random  *rand.Rand
	objects []*lossObject
	story   []string
}

func (h *lossHistory) pick(choices ...string) string { return choices[h.random.IntN(len(choices))] }

// writeCharts decides what a release does with each chart, and returns those that it installs.
func (h *lossHistory) writeCharts(dir string) (installed []string) {
	for _, chart := range []string{"a", "b"} {
		step := fmt.Sprintf("%s/apply/%s-%s.yaml", dir, h.pick("20", "30"), chart)
		h.Write(dir+"/"+chart+"/Chart.yaml", "{apiVersion: v2, name: "+chart+", version: 1.0.0}")
		fate := h.pick("installed", "installed", "installed", "installed", "uninstalled", "dropped")
		h.story = append(h.story, step+" "+fate)
		if fate != "dropped" {
			h.Write(step, "# step: no-wait\n# step: adopt\n"+action("Helm", fmt.Sprintf("release: %s, chart: ../%[1]s, uninstall: %t", chart, fate == "uninstalled")))
		}
		if fate == "installed" {
			installed = append(installed, chart)
		}
	}
	return installed
}

// writeObjects gives each object a place, or none. It returns those whose UIDs may not change.
func (h *lossHistory) writeObjects(dir string, charts []string) (staying []*lossObject) {
	manifests := map[lossPlace]string{earlyManifest: labelled("always", "")}
	for _, o := range h.objects {
		places := []lossPlace{nowhere, nowhere, o.place, earlyManifest, lateManifest, oneOffManifest, chartA, chartA, chartB, chartB, hookOfA, hookOfB}
		if o.kind == "CustomResourceDefinition" {
			places = append(places, crdsOfB, crdsOfB)
		}
		places = slices.DeleteFunc(places, func(p lossPlace) bool { return p.chart() != "" && !slices.Contains(charts, p.chart()) })
		o.place = places[h.random.IntN(len(places))]
		annotations := ""
		if o.place.isHook() {
			annotations = fmt.Sprintf(`helm.sh/hook: %q, helm.sh/hook-delete-policy: %s`,
				h.pick("pre-install,pre-upgrade", "post-install,post-upgrade"), h.pick("before-hook-creation", "hook-succeeded"))
		}
		h.story = append(h.story, fmt.Sprintf("  %s %s: %q %s", o.kind, o.name, o.place, annotations))
		if o.place.chart() != "" {
			h.Write(dir+"/"+string(o.place)+o.name+".yaml", fmt.Sprintf(o.text, annotations))
		} else if o.place != nowhere {
			manifests[o.place] += fmt.Sprintf(o.text, "")
		}
		// A hook's own policy may delete it.
		if o.protected || (o.place != nowhere && !o.place.isHook()) {
			staying = append(staying, o)
		}
	}
	for place, text := range manifests {
		h.Write(dir+"/"+string(place), "# step: no-wait\n"+text)
	}
	return staying
}

// upgrade may stop at some point, and is then resumed by a process that has not seen the earlier steps.
func (h *lossHistory) upgrade(release string) {
	if stop := h.pick("", "", "15", "25", "40", "60"); stop != "" {
		h.story = append(h.story, "  it stops at "+stop)
		h.Write("upgrades/"+release+"/apply/"+stop+"-stop.sh", `test "$STEP_ATTEMPT" = 2`)
		h.Step(1, "upgrade", "--to", release).Says("Failed: apply/" + stop + "-stop.sh")
	}
	h.Step(0, "upgrade", "--to", release)
}

// uids has those of the objects that exist, and are not being deleted.
func (h *lossHistory) uids() map[string]string {
	args := []string{"get", "--ignore-not-found", "-o", "json", "configmap/always", "configmap/step-default"}
	for _, o := range h.objects {
		args = append(args, o.kind+"/"+o.name)
	}
	var list metav1.PartialObjectMetadataList
	harness.Must(h.T, json.Unmarshal([]byte(h.Kubectl(args...)), &list))
	found := map[string]string{}
	for _, item := range list.Items {
		if item.DeletionTimestamp == nil {
			found[item.Name] = string(item.UID)
		}
	}
	return found
}

func (h *lossHistory) release(name string) {
	dir := "upgrades/" + name
	staying := h.writeObjects(dir, h.writeCharts(dir))
	// What an action deletes by name is meant to go. Without controllers, only a Secret would.
	if ours := h.objects[3]; h.pick("delete", "", "", "") != "" {
		h.story = append(h.story, "  an action deletes "+ours.name)
		h.Write(dir+"/migrate/10-delete.yaml", action("Delete", "objects: [{kind: Secret, name: "+ours.name+"}]"))
		ours.uid = ""
	}
	h.upgrade(name)
	now := h.uids()
	for _, o := range staying {
		if (o.uid != "" && now[o.name] != o.uid) || (o.place != nowhere && now[o.name] == "") {
			h.T.Fatalf("%s has lost the %s %s", name, o.kind, o.name)
		}
	}
	for _, o := range h.objects {
		o.uid = now[o.name]
	}
}

func checkLossHistories(t *testing.T, firstSeed, count uint64) {
	t.Parallel()
	const releases = 5
	for seed := firstSeed; seed < firstSeed+count; seed++ {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			s := manifests(t)
			s.Binary = harness.PlainBinary()
			s.Write("upgrades/step.yaml", s.Read("upgrades/step.yaml")+"prune: true\n")
			h := &lossHistory{Site: s, random: rand.New(rand.NewPCG(seed, 0)), objects: lossObjects(s)}
			t.Cleanup(func() {
				if t.Failed() {
					t.Log("\n" + strings.Join(h.story, "\n"))
				}
			})
			for i := range releases {
				h.release(fmt.Sprint("v1.", i+1))
			}
		})
	}
}

func TestGeneratedLoss(t *testing.T) { checkLossHistories(t, 0, 4) }
