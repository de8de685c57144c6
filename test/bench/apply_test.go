//go:build bench

package bench_test

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"go.yaml.in/yaml/v3"
	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"github.com/step-upgrade/step/test/harness"
)

func configMaps(b *testing.B, roundTrip time.Duration, target float64, rounds int) {
	write := func(s *harness.Site) {
		var text strings.Builder
		for i := range 2000 {
			fmt.Fprintf(&text, "---\napiVersion: v1\nkind: ConfigMap\nmetadata: {name: c%d, namespace: %s}\ndata: {key: value}\n", i, s.Namespace)
		}
		if s.Write("upgrades/v1.1/apply/10-all.yaml", text.String()); roundTrip > 0 {
			_, config := server.Relay(b, roundTrip)
			s.UseKubeconfig(config)
		}
	}
	compare(b, rounds, target, func(s *harness.Site) []string { write(s); return upgrade(s) }, func(s *harness.Site) []string {
		write(s)
		s.Kubectl("get", "configmaps") // Fills kubectl's discovery cache.
		// With validation on, kubectl 1.34 spends over a minute of its own CPU here, which would flatter step.
		return []string{kubectl(), "apply", "--server-side", "--validate=false", "-f", "upgrades/v1.1/apply/10-all.yaml"}
	})
}

func BenchmarkConfigMaps(b *testing.B)             { configMaps(b, 0, 0.33, 5) }
func BenchmarkConfigMapsOverDistance(b *testing.B) { configMaps(b, 20*time.Millisecond, 0.15, 1) }

func largeCRDs(group string) (objects []*unstructured.Unstructured) {
	var properties []string
	for i := range 1000 {
		properties = append(properties, fmt.Sprintf(`"field%d":{"type":"string","description":%q}`, i, strings.Repeat("What it means. ", 30)))
	}
	add := func(format string, args ...any) {
		u := &unstructured.Unstructured{}
		_ = u.UnmarshalJSON(fmt.Appendf(nil, format, args...)) // Applying it shows any fault.
		objects = append(objects, u)
	}
	for i := range 10 {
		add(`{"apiVersion":"apiextensions.k8s.io/v1","kind":"CustomResourceDefinition","metadata":{"name":"k%ds.%s.example.com"},"spec":{"group":"%[2]s.example.com",`+
			`"names":{"kind":"K%[1]d","plural":"k%[1]ds"},"scope":"Namespaced","versions":[{"name":"v1","served":true,"storage":true,`+
			`"schema":{"openAPIV3Schema":{"type":"object","properties":{%[3]s}}}}]}}`, i, group, strings.Join(properties, ","))
	}
	for i := range 120 {
		add(`{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":"c%d","namespace":%q},"data":{"key":"value"}}`, i, group)
	}
	return objects
}

// bareApply is the floor: objects that are parsed already, on an open connection, with no lock, preflight or inventory.
func bareApply(b *testing.B, own *harness.Server, objects []*unstructured.Unstructured) time.Duration {
	client, start := dynamicClient(own), time.Now()
	var group errgroup.Group
	group.SetLimit(48)
	for _, o := range objects {
		group.Go(func() error {
			resource, _ := meta.UnsafeGuessKindToResource(o.GroupVersionKind())
			api := client.Resource(resource).Namespace(o.GetNamespace())
			live, err := api.Apply(b.Context(), o.GetName(), o, metav1.ApplyOptions{FieldManager: "bare"})
			if err != nil || o.GetNamespace() != "" {
				return err
			}
			stream, err := api.Watch(b.Context(), metav1.SingleObject(metav1.ObjectMeta{Name: o.GetName(), ResourceVersion: live.GetResourceVersion()}))
			if err != nil {
				return err
			}
			defer stream.Stop()
			for event := range stream.ResultChan() {
				if status := fmt.Sprint(event.Object.(*unstructured.Unstructured).Object["status"]); strings.Contains(status, "status:True type:Established") {
					return nil
				}
			}
			return errors.New("the watch has ended")
		})
	}
	harness.Must(b, group.Wait())
	return time.Since(start)
}

func dynamicClient(s *harness.Server) *dynamic.DynamicClient {
	config := rest.CopyConfig(s.Config)
	config.QPS = -1
	return dynamic.NewForConfigOrDie(config)
}

// Each run has a new server, as a server goes on digesting such CRDs for long after.
func BenchmarkLargeCRDs(b *testing.B) {
	const file = "upgrades/v1.1/apply/10-all.yaml"
	measure := func(run func(*harness.Server, *harness.Site, []*unstructured.Unstructured) time.Duration) time.Duration {
		var own harness.Server
		harness.Must(b, own.Start())
		defer own.Stop()
		s := own.Site(b)
		objects, text := largeCRDs(s.Namespace), ""
		for _, o := range objects {
			document, err := yaml.Marshal(o.Object)
			harness.Must(b, err)
			text += "---\n" + string(document)
		}
		s.Write(file, text)
		s.Kubectl("get", "configmaps") // Fills kubectl's discovery cache.
		return run(&own, s, objects)
	}
	var ours, theirs, floor []time.Duration
	for range 3 {
		ours = append(ours, measure(func(_ *harness.Server, s *harness.Site, _ []*unstructured.Unstructured) time.Duration {
			return timedIn(s, upgrade(s))
		}))
		theirs = append(theirs, measure(func(_ *harness.Server, s *harness.Site, _ []*unstructured.Unstructured) time.Duration {
			return timedIn(s, []string{"sh", "-ec", "$0 apply --server-side --validate=false -f " + file + "; $0 wait --for condition=Established crd --all", kubectl()})
		}))
		floor = append(floor, measure(func(own *harness.Server, _ *harness.Site, objects []*unstructured.Unstructured) time.Duration {
			return bareApply(b, own, objects)
		}))
	}
	mine, other, bare := harness.Median(ours), harness.Median(theirs), harness.Median(floor)
	detail := fmt.Sprintf("%s beside %s for kubectl, and %s for a bare loop", mine.Round(time.Millisecond), other.Round(time.Millisecond), bare.Round(time.Millisecond))
	if ratio := float64(mine) / float64(other); ratio <= 0.5 {
		harness.Row(b, ratio, 0.5, "ratio", detail)
	} else {
		harness.Row(b, float64(mine)/float64(bare), 1.15, "of-bare", detail)
	}
}

func writeCharts(s *harness.Site, n int) {
	s.Write("chart/Chart.yaml", "{apiVersion: v2, name: small, version: 1.0.0}")
	for _, kind := range []string{"ConfigMap", "Secret", "ServiceAccount"} {
		s.Write("chart/templates/"+kind+".yaml", "apiVersion: v1\nkind: "+kind+"\nmetadata:\n  name: {{ .Release.Name }}\n")
	}
	for i := range n {
		s.Write(fmt.Sprintf("upgrades/v1.1/apply/%d-release.yaml", i), action("Helm", fmt.Sprintf("release: r%d, namespace: %s, chart: ../../../chart", i, s.Namespace)))
	}
}

func BenchmarkHelmReleases(b *testing.B) {
	for _, program := range []string{"helm3", "helm4"} {
		b.Run(program, func(b *testing.B) {
			compare(b, 3, 1, func(s *harness.Site) []string { writeCharts(s, 10); return upgrade(s) }, func(s *harness.Site) []string {
				writeCharts(s, 0)
				return []string{"sh", "-ec", "for i in $(seq 10); do $0 -n $STEP_NAMESPACE upgrade --install --wait r$i chart; done", filepath.Join(harness.HelmFolder(b), program)}
			})
		})
	}
}
