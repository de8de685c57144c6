// Package support has the report that a person sends to whoever supports a cluster which they cannot reach.
// Its types are the list of what may go in. Their JSON form is stored data.
package support

import (
	"fmt"
	"slices"
	"time"

	"github.com/step-upgrade/step/internal/steps"
)

// Facts are all that a report has beside records, the inventory and the kept log.
type Facts struct {
	Format int `json:"format"`
	// Made is by the cluster's clock.
	Made       time.Time       `json:"made"`
	Step       string          `json:"stepVersion"`
	Kubernetes string          `json:"kubernetesVersion,omitempty"`
	Context    string          `json:"context,omitempty"`
	Namespace  string          `json:"namespace"`
	Name       steps.Component `json:"name"`
	// Written is when the record was last written.
	Written time.Time `json:"written,omitzero"`
	Findings
}

// Findings are what the cluster says of a component's objects.
type Findings struct {
	Helm    []HelmRevision `json:"helm,omitempty"`
	Unready []Object       `json:"unready,omitempty"`
	// Gaps say what is left out, and why.
	Gaps []string `json:"gaps,omitempty"`
}

// HelmRevision is the state of one.
type HelmRevision struct {
	Namespace string    `json:"namespace"`
	Release   string    `json:"release"`
	Revision  int       `json:"revision"`
	Status    string    `json:"status"`
	Chart     string    `json:"chart,omitempty"`
	At        time.Time `json:"at,omitzero"`
}

// ObjectState says how an object is not ready.
type ObjectState string

// The states.
const (
	Missing  ObjectState = "missing"
	NotReady ObjectState = "not ready"
	Failed   ObjectState = "failed"
)

// Object is one that is not ready.
type Object struct {
	Kind       string      `json:"kind"`
	Namespace  string      `json:"namespace,omitempty"`
	Name       string      `json:"name"`
	State      ObjectState `json:"state"`
	Conditions []Sign      `json:"conditions,omitempty"`
	// Containers are those of a pod that wait or have failed.
	Containers []Sign `json:"containers,omitempty"`
	Events     []Sign `json:"events,omitempty"`
}

// Sign is a condition, the state of a container, or an Event.
type Sign struct {
	// What is like "Available=False", a container's name, or "Warning".
	What   string `json:"what"`
	Reason string `json:"reason,omitempty"`
	// Message is free text, so it is there only if it could be masked.
	Message string `json:"message,omitempty"`
	At      string `json:"at,omitempty"`
}

// AddGap notes, once, that the report lacks something because of an error. Without an error it does nothing.
func (f *Findings) AddGap(what string, err error) {
	if err == nil {
		return
	}
	text := fmt.Sprintf("%s: %v", what, err)
	if !slices.Contains(f.Gaps, text) {
		f.Gaps = append(f.Gaps, text)
	}
}
