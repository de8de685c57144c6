//go:build bench

package bench_test

import (
	"errors"
	"fmt"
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

const manyConfigMaps = 2000

func writeConfigMaps(s *harness.Site) {
	var text strings.Builder
	for i := range manyConfigMaps {
		fmt.Fprintf(&text, "---\napiVersion: v1\nkind: ConfigMap\nmetadata: {name: c%d, namespace: %s}\ndata: {key: value}\n", i, s.Namespace)
	}
	s.Write(allObjects, text.String())
}

const allObjects = "upgrades/v1.1/apply/10-all.yaml"

func kubectlApply(s *harness.Site) []string {
	s.Kubectl("get", "configmaps") // Fills kubectl's discovery cache.
	// With validation on, kubectl 1.34 spends over a minute of its own CPU here, which would flatter step.
	return []string{kubectl(), "apply", "--server-side", "--validate=false", "-f", allObjects}
}

// The server does most of the work. So if the row is not met beside kubectl, it may be beside a bare loop.
func BenchmarkConfigMaps(b *testing.B) {
	var ours, theirs, floor []time.Duration
	for range 5 {
		ours = append(ours, timed(b, func(s *harness.Site) []string { writeConfigMaps(s); return upgrade(s) }))
		theirs = append(theirs, timed(b, func(s *harness.Site) []string { writeConfigMaps(s); return kubectlApply(s) }))
		floor = append(floor, bareApply(b, &server, smallObjects(server.Namespace(b), manyConfigMaps)))
	}
	besideKubectlOrFloor(b, 0.33, 1.2, ours, theirs, floor)
}

func besideKubectlOrFloor(b *testing.B, ofKubectl, ofFloor float64, ours, theirs, floor []time.Duration) {
	mine, other, bare := harness.Median(ours), harness.Median(theirs), harness.Median(floor)
	detail := fmt.Sprintf("%s beside %s for kubectl, and %s for a bare loop", mine.Round(time.Millisecond), other.Round(time.Millisecond), bare.Round(time.Millisecond))
	if ratio := float64(mine) / float64(other); ratio <= ofKubectl {
		harness.Row(b, ratio, ofKubectl, "ratio", detail)
	} else {
		harness.Row(b, float64(mine)/float64(bare), ofFloor, "of-bare", detail)
	}
}

func BenchmarkConfigMapsOverDistance(b *testing.B) {
	write := func(s *harness.Site) {
		writeConfigMaps(s)
		_, config := server.Relay(b, 20*time.Millisecond)
		s.UseKubeconfig(config)
	}
	compare(b, 1, 0.15, func(s *harness.Site) []string { write(s); return upgrade(s) }, func(s *harness.Site) []string { write(s); return kubectlApply(s) })
}

func BenchmarkVerify(b *testing.B) {
	s := server.Site(b)
	writeConfigMaps(s)
	s.Step(0, upgrade(s)[1:]...)
	s.Kubectl("get", "configmaps") // Fills kubectl's discovery cache.
	var ours, theirs []time.Duration
	for range 3 {
		ours = append(ours, timedIn(s, []string{harness.Binary(), "verify"}))
		theirs = append(theirs, timedIn(s, []string{kubectl(), "diff", "--server-side", "--field-manager", "step-default", "-f", allObjects}))
	}
	ratio(b, 0.15, harness.Median(ours), harness.Median(theirs))
}

func fromJSON(format string, args ...any) *unstructured.Unstructured {
	u := &unstructured.Unstructured{}
	_ = u.UnmarshalJSON(fmt.Appendf(nil, format, args...)) // Applying it shows any fault.
	return u
}

func smallObjects(namespace string, n int) (objects []*unstructured.Unstructured) {
	for i := range n {
		objects = append(objects, fromJSON(`{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":"c%d","namespace":%q},"data":{"key":"value"}}`, i, namespace))
	}
	return objects
}

// largeCRDs have 500 KB each, for 1,000 fields.
func largeCRDs(group string, n, fields int) (objects []*unstructured.Unstructured) {
	var properties []string
	for i := range fields {
		properties = append(properties, fmt.Sprintf(`"field%d":{"type":"string","description":%q}`, i, strings.Repeat("What it means. ", 30)))
	}
	for i := range n {
		objects = append(objects, fromJSON(`{"apiVersion":"apiextensions.k8s.io/v1","kind":"CustomResourceDefinition","metadata":{"name":"k%ds.%s.example.com"},`+
			`"spec":{"group":"%[2]s.example.com","names":{"kind":"K%[1]d","plural":"k%[1]ds"},"scope":"Namespaced","versions":[{"name":"v1","served":true,"storage":true,`+
			`"schema":{"openAPIV3Schema":{"type":"object","properties":{%[3]s}}}}]}}`, i, group, strings.Join(properties, ",")))
	}
	return objects
}

func asYAML(b *testing.B, objects ...*unstructured.Unstructured) (text string) {
	for _, o := range objects {
		document, err := yaml.Marshal(o.Object)
		harness.Must(b, err)
		text += "---\n" + string(document)
	}
	return text
}

// onOwnServer is for work with large CRDs, which a server goes on digesting for long after.
func onOwnServer(b *testing.B, work func(*harness.Server, *harness.Site) time.Duration) time.Duration {
	var own harness.Server
	harness.Must(b, own.Start())
	defer own.Stop()
	return work(&own, own.Site(b))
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

func BenchmarkLargeCRDs(b *testing.B) {
	objectsOf := func(s *harness.Site) []*unstructured.Unstructured {
		objects := append(largeCRDs(s.Namespace, 10, 1000), smallObjects(s.Namespace, 120)...)
		s.Write(allObjects, asYAML(b, objects...))
		s.Kubectl("get", "configmaps") // Fills kubectl's discovery cache.
		return objects
	}
	var ours, theirs, floor []time.Duration
	for range 5 {
		ours = append(ours, onOwnServer(b, func(_ *harness.Server, s *harness.Site) time.Duration {
			objectsOf(s)
			return timedIn(s, upgrade(s))
		}))
		theirs = append(theirs, onOwnServer(b, func(_ *harness.Server, s *harness.Site) time.Duration {
			objectsOf(s)
			return timedIn(s, []string{"sh", "-ec", "$0 apply --server-side --validate=false -f " + allObjects + "; $0 wait --for condition=Established crd --all", kubectl()})
		}))
		floor = append(floor, onOwnServer(b, func(own *harness.Server, s *harness.Site) time.Duration { return bareApply(b, own, objectsOf(s)) }))
	}
	besideKubectlOrFloor(b, 0.5, 1.15, ours, theirs, floor)
}
