package server

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/step-upgrade/step/internal/clock"
	"github.com/step-upgrade/step/internal/kube"
)

const (
	definitionKind = "CustomResourceDefinition.apiextensions.k8s.io"
	awaitTimeout   = time.Minute
	// policyLag is how long the server may go by an admission policy that has changed.
	policyLag = 1200 * time.Millisecond
)

// Snapshot is all that the server had at one moment.
type Snapshot struct{ entries map[key]*entry }

// serversOwn reports what the server writes at times of its own choosing. That is neither compared nor put back.
func serversOwn(e *entry) bool {
	return !strings.HasPrefix(string(e.key), "/registry/") || e.head().Labels["kube-aggregator.kubernetes.io/automanaged"] != "" ||
		slices.ContainsFunc([]string{
			"leases/kube-system/apiserver-",
			"peerserverleases/",
			"servicecidrs/kubernetes",
			"configmaps/kube-system/extension-apiserver-authentication",
			"configmaps/kube-system/kube-apiserver-legacy-service-account-token-tracking",
		}, func(prefix string) bool { return strings.HasPrefix(string(e.key), "/registry/"+prefix) })
}

// Snapshot takes one. No client may be writing.
func (s *Server) Snapshot(ctx context.Context) (Snapshot, error) {
	err := s.FinishDeletions(ctx)
	entries := s.store.all()
	maps.DeleteFunc(entries, func(_ key, e *entry) bool { return serversOwn(e) })
	return Snapshot{entries}, err
}

// Objects lists the objects as they are stored, in the order in which they were made.
func (s Snapshot) Objects() (objects []*unstructured.Unstructured) {
	byAge := func(a, b *entry) int { return cmp.Or(cmp.Compare(a.created, b.created), cmp.Compare(a.key, b.key)) }
	for _, e := range slices.SortedFunc(maps.Values(s.entries), byAge) {
		if e.head().Name != "" {
			objects = append(objects, e.object())
		}
	}
	return objects
}

// Restore puts a snapshot back. The server takes that for ordinary writes, so it needs no restart.
func (s *Server) Restore(ctx context.Context, to Snapshot) error {
	now, err := s.Snapshot(ctx)
	if err != nil {
		return err
	}
	var operations []operation
	var changed []*entry
	for k, e := range now.entries {
		if to.entries[k] == nil {
			operations = append(operations, deleting(k))
			changed = append(changed, e)
		}
	}
	for k, e := range to.entries {
		if live := now.entries[k]; live == nil || !bytes.Equal(live.value, e.value) {
			operations = append(operations, putting(k, e.value))
			changed = append(changed, e)
		}
	}
	if err := s.store.commitAll(ctx, operations); err != nil {
		return err
	}
	s.store.takeNews()
	if slices.ContainsFunc(changed, func(e *entry) bool { return strings.Contains(e.head().Kind, "AdmissionPolicy") }) {
		if err := clock.Sleep(ctx, policyLag); err != nil {
			return err
		}
	}
	return s.awaitDiscovery(ctx, slices.DeleteFunc(changed, func(e *entry) bool { return e.kind() != definitionKind }))
}

// awaitDiscovery waits until the server offers just those versions of some CRDs that they now have.
func (s *Server) awaitDiscovery(ctx context.Context, definitions []*entry) error {
	if len(definitions) == 0 {
		return nil
	}
	want := map[schema.GroupResource][]string{}
	for _, e := range definitions {
		want[schema.ParseGroupResource(e.head().Name)] = servedVersions(s.store.get(e.key))
	}
	return await(ctx, "the API server did not notice a changed CRD", func() bool {
		_, lists, _, err := s.discovery.GroupsAndMaybeResources()
		if err == nil && lists == nil { // An older server lists them one by one.
			return clock.Sleep(ctx, time.Second) == nil
		}
		served := map[schema.GroupResource][]string{}
		for gv, list := range lists {
			for _, resource := range list.APIResources {
				name := gv.WithResource(resource.Name).GroupResource()
				served[name] = append(served[name], gv.Version)
			}
		}
		for name, versions := range want {
			if !slices.Equal(slices.Sorted(slices.Values(served[name])), versions) {
				return false
			}
		}
		return err == nil
	})
}

func servedVersions(definition *entry) (names []string) {
	if definition == nil || conditionOf(definition.object(), "Established") != "True" {
		return nil
	}
	for _, v := range definition.versions() {
		if v.Served {
			names = append(names, v.Name)
		}
	}
	slices.Sort(names)
	return names
}

func await(ctx context.Context, failure string, holds func() bool) error {
	ctx, cancel := context.WithTimeoutCause(ctx, awaitTimeout, errors.New(failure))
	defer cancel()
	for !holds() {
		if err := clock.Sleep(ctx, pollInterval/4); err != nil {
			return err
		}
	}
	return nil
}

func conditionOf(u *unstructured.Unstructured, name string) string {
	conditions, _, _ := unstructured.NestedSlice(u.Object, "status", "conditions")
	for _, c := range conditions {
		if c, is := c.(fields); is && c["type"] == name {
			return kube.Text(c, "status")
		}
	}
	return ""
}
