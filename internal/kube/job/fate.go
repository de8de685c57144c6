// Package job decides what becomes of a Job or a Pod that is already there when a step wants to run one of its name, and waits for it.
package job

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/step-upgrade/step/internal/kube"
	"github.com/step-upgrade/step/internal/kube/readiness"
)

// startAllowance is how long an abandoned Job may go without a running container before it is taken to be stuck.
const startAllowance = 30 * time.Second

// Origin is how a Job in the cluster stands to the one that a step wants to run.
type Origin int

// The origins.
const (
	// Foreign is one of another upgrade, or of someone else. Its work may still be wanted.
	Foreign Origin = iota
	// Same is this very work, which an earlier attempt has started.
	Same
	// Edited is an earlier attempt at this work, whose manifest has been changed since.
	Edited
	// Abandoned is one of a Helm revision that the step replaces.
	Abandoned
)

// Activity is what a Job's pods are doing.
type Activity int

// The activities.
const (
	Unknown Activity = iota // the runner may not see them
	Idle
	Working
)

// Facts are what a Job's fate depends on.
type Facts struct {
	Origin   Origin
	State    readiness.State
	Deleting bool
	Activity Activity
	Age      time.Duration
}

// Fate is what a step does with a Job that is already there.
type Fate int

// The fates.
const (
	// Replace is for one that has ended, or is gone. The step runs its own.
	Replace Fate = iota
	// Follow takes its outcome as the step's own.
	Follow
	// Wait lets it end first.
	Wait
	// Stop deletes it, and has its pods gone before new ones start.
	Stop
)

// Fate never stops a Job that may be at work, and never repeats this very work once it is complete.
func (f Facts) Fate() Fate {
	switch {
	case f.Origin == Same && f.State == readiness.Ready:
		return Follow
	case f.State != readiness.Waiting:
		return Replace
	case f.Origin == Same && !f.Deleting:
		return Follow
	case f.Origin == Foreign || f.Activity != Idle:
		return Wait
	case f.Origin == Abandoned && f.Age < startAllowance:
		return Wait
	}
	return Stop
}

// RunsOnce reports a kind whose objects do work that is not to be repeated.
func RunsOnce(kind schema.GroupKind) bool {
	return kind == kube.Jobs().GroupKind() || kind == kube.Pods().GroupKind()
}

// State says whether a Job or a Pod has completed or failed.
func State(live *unstructured.Unstructured) readiness.State {
	if live.GetKind() == "Job" {
		return readiness.Job(live).State
	}
	switch corev1.PodPhase(kube.Text(live.Object, "status", "phase")) {
	case corev1.PodSucceeded:
		return readiness.Ready
	case corev1.PodFailed:
		return readiness.Failed
	}
	return readiness.Waiting
}

// FactsOf has those that the object itself shows.
func FactsOf(live *unstructured.Unstructured, origin Origin) Facts {
	facts := Facts{Origin: origin, State: State(live), Deleting: live.GetDeletionTimestamp() != nil}
	if ready, _, _ := unstructured.NestedInt64(live.Object, "status", "ready"); ready > 0 {
		facts.Activity = Working
	}
	return facts
}

// Propagation is how to delete a Job with this fate.
func (f Fate) Propagation() metav1.DeletionPropagation {
	if f == Stop {
		return metav1.DeletePropagationForeground
	}
	return metav1.DeletePropagationBackground
}
