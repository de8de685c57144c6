// Package scale knows where a workload has its count of replicas, and what a Scale action notes on it.
package scale

import (
	"context"
	"encoding/json"
	"errors"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/kube"
)

// ErrNotScalable is a kind that has no count.
var ErrNotScalable = errors.New("objects of this kind cannot be scaled")

// Paths are where a kind has its counts and the selector of its pods.
type Paths struct{ Spec, Status, Selector []string }

// PathsOf asks a custom kind's CRD.
func PathsOf(ctx context.Context, c *kube.Client, r kube.Resource) (Paths, error) {
	paths := Paths{Spec: []string{"spec", "replicas"}, Status: []string{"status", "replicas"}}
	switch {
	case !r.HasScale:
		return paths, ErrNotScalable
	case kube.BuiltInGroup(r.Group):
		return paths, nil
	}
	definition, err := c.Get(ctx, r.Definition())
	if definition == nil {
		return paths, err // An aggregated API has no CRD.
	}
	for _, v := range kube.MapsAt(definition.Object, "spec.versions") {
		if v["name"] == r.Version {
			at := func(name string) []string { return strings.Split(kube.Text(v, "subresources", "scale", name), ".")[1:] }
			paths = Paths{at("specReplicasPath"), at("statusReplicasPath"), at("labelSelectorPath")}
		}
	}
	return paths, nil
}

// Count is the number at a path.
func Count(u *unstructured.Unstructured, path []string) (int64, bool) {
	n, found, _ := unstructured.NestedInt64(u.Object, path...)
	return n, found
}

// Memory is what a Scale notes on an object, in the very write that changes its count.
type Memory struct {
	Replicas int64                `json:"replicas"` // to come back to
	Set      int64                `json:"set"`      // by its last Scale
	Upgrade  checkpoint.UpgradeID `json:"upgrade"`
	From     string               `json:"from"` // the version that the upgrade leaves
	// HeldClaims is set while a StatefulSet has "whenScaled: Retain" in place of its own Delete.
	HeldClaims bool `json:"heldClaims,omitempty"`
}

// MemoryOf is zero for an object that has none that can be read.
func MemoryOf(live *unstructured.Unstructured) Memory {
	var m Memory
	if json.Unmarshal([]byte(live.GetAnnotations()[kube.ReplicasStamp]), &m) != nil {
		return Memory{}
	}
	return m
}

// Stamp is the memory as its annotation has it.
func (m Memory) Stamp() string {
	text, _ := json.Marshal(m) // It has only texts and numbers.
	return string(text)
}
