//go:build bench

package bench_test

import (
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/step-upgrade/step/test/harness"
)

func action(kind, fields string) string {
	return fmt.Sprintf("{apiVersion: step.upgrade/v1, kind: %s, %s}\n", kind, fields)
}

// create makes n objects from JSON that has %d in their name.
func create(s *harness.Site, n int, format string) {
	var group errgroup.Group
	group.SetLimit(32)
	client := dynamicClient(&server)
	for i := range n {
		group.Go(func() error {
			u := &unstructured.Unstructured{}
			err := u.UnmarshalJSON(fmt.Appendf(nil, format, i))
			if resource, _ := meta.UnsafeGuessKindToResource(u.GroupVersionKind()); err == nil {
				_, err = client.Resource(resource).Namespace(s.Namespace).Create(s.T.Context(), u, metav1.CreateOptions{})
			}
			return err
		})
	}
	harness.Must(s.T, group.Wait())
}

// oldNotes stores objects in the version v1 of a CRD that then stores v2, and writes the step that moves them.
func oldNotes(s *harness.Site, n int) (crd string) {
	crd = "notes." + s.Namespace + ".example.com"
	define := func(v2 bool) {
		const schema = "schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}"
		s.Write("crd.yaml", fmt.Sprintf("---\n{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: %s}, spec: {group: %s.example.com, names: {kind: Note, plural: notes},"+
			" scope: Namespaced, versions: [{name: v1, served: true, storage: %t, %s}, {name: v2, served: true, storage: %t, %[4]s}]}}", crd, s.Namespace, !v2, schema, v2))
		s.Shell(0, "kubectl apply --validate=false -f - <crd.yaml; kubectl wait --for condition=Established crd/"+crd)
	}
	define(false)
	create(s, n, `{"apiVersion":"`+s.Namespace+`.example.com/v1","kind":"Note","metadata":{"name":"n%d"},"text":"old"}`)
	define(true)
	s.Write("upgrades/v1.1/migrate/10-move.yaml", action("MigrateStorage", "crd: "+crd))
	return crd
}

// The step waits until the CRD's last change is 5 s old, which kubectl does not. That wait is needed, so the time with it has no limit.
func BenchmarkMigrateStorage(b *testing.B) {
	theirs := timed(b, func(s *harness.Site) []string {
		return []string{"bash", "-euo", "pipefail", "-c", "$0 get -n $STEP_NAMESPACE -o json " + oldNotes(s, 5000) + " | $0 replace --validate=false -f -", kubectl()}
	})
	for age, limit := range map[time.Duration]float64{0: math.Inf(1), 5 * time.Second: 0.4} {
		b.Run(fmt.Sprint("ChangedBefore", age), func(b *testing.B) {
			ratio(b, limit, timed(b, func(s *harness.Site) []string { oldNotes(s, 5000); time.Sleep(age); return upgrade(s) }), theirs)
		})
	}
}

func BenchmarkTenTimesForAnAction(b *testing.B) {
	const configMap = `{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":"c%d","labels":{"app":"a"}}}`
	const step = "upgrades/v1.1/migrate/10-move.yaml"
	on := func(object, kind, chosen, fields string) func(*harness.Site, int) {
		return func(s *harness.Site, n int) {
			create(s, n, object)
			s.Write(step, action(kind, fmt.Sprintf("objects: [{kind: %s, namespace: %s, selector: app=a}]%s", chosen, s.Namespace, fields)))
		}
	}
	for _, c := range []struct {
		name  string
		n     int
		write func(*harness.Site, int)
	}{
		{"Delete", 200, on(configMap, "Delete", "ConfigMap", "")},
		{"Patch", 200, on(configMap, "Patch", "ConfigMap", ", patch: {data: {key: value}}")},
		{"Wait", 200, on(configMap, "Wait", "ConfigMap", `, until: 'object.metadata.name != ""'`)},
		{"Scale", 100, on(deploymentJSON, "Scale", "Deployment", ", replicas: 0")},
		{"MigrateStorage", 200, func(s *harness.Site, n int) { oldNotes(s, n) }},
		{"Restart", 100, func(s *harness.Site, n int) {
			on(deploymentJSON, "Restart", "Deployment", "")(s, n)
			s.Write(step, "# step: no-wait\n"+s.Read(step))
		}},
		{"StoredObjectsOfACRD", 200, func(s *harness.Site, n int) {
			oldNotes(s, n)
			s.Write(step, "# step: force-conflicts\n"+strings.ReplaceAll(s.Read("crd.yaml"), "x-kubernetes-preserve-unknown-fields: true", "properties: {text: {type: string}}"))
		}},
		{"Helm", 5, writeCharts},
	} {
		b.Run(c.name, func(b *testing.B) {
			grows(b, 1, c.n, func(s *harness.Site, n int) []string { c.write(s, n); return upgrade(s)[1:] })
		})
	}
}
