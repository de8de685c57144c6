package readiness

import (
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// builtIn is the judge for one of Kubernetes' own kinds that kstatus gets wrong, or nil.
func builtIn(kind string) func(Subject) Verdict {
	switch kind {
	case "Deployment.apps":
		return deployment
	case "StatefulSet.apps":
		return statefulSet
	case "DaemonSet.apps":
		return daemonSet
	case "ReplicationController":
		return func(s Subject) Verdict { return enough(s, "readyReplicas", number(s.Live, "spec", "replicas")) }
	case "Job.batch":
		return job
	case "Pod":
		return pod
	case "ResourceQuota":
		return quota
	case "APIService.apiregistration.k8s.io":
		return apiService
	}
	return nil
}

// enough waits until a controller has seen the object, and counts that many pods in a field of the status.
func enough(s Subject, field string, want int64) Verdict {
	have := number(s.Live, "status", field)
	switch {
	case s.Live.GetDeletionTimestamp() != nil:
		return byKstatus(s.Live)
	case number(s.Live, "status", "observedGeneration") < s.Live.GetGeneration():
		return Waitingf("its controller has not seen the change yet")
	case have < want:
		return Waitingf("%s: %d/%d", field, have, want)
	}
	return Verdict{State: Ready}
}

func deployment(s Subject) Verdict {
	if isSet(s.Want, "spec", "paused") {
		return Verdict{Ready, "its manifest pauses it, so its rollout was not awaited"}
	}
	live := s.Live
	conditions := conditionsOf(s.Live)
	// A deadline that had passed before the apply is an earlier attempt's. This one gets a whole deadline of its own.
	deadline := time.Duration(number(live, "spec", "progressDeadlineSeconds")) * time.Second
	if now := conditions["Progressing"]; now.reason == "ProgressDeadlineExceeded" && now == conditionsOf(s.Applied)["Progressing"] && s.Waited < deadline {
		live = live.DeepCopy()
		list, _, _ := unstructured.NestedSlice(live.Object, "status", "conditions")
		list = slices.DeleteFunc(list, func(entry any) bool {
			fields, _ := entry.(map[string]any)
			return fields["type"] == "Progressing"
		})
		_ = unstructured.SetNestedSlice(live.Object, list, "status", "conditions") // It was there a moment ago.
	}
	verdict := byKstatus(live)
	switch {
	case verdict.State == Ready:
	case isSet(live, "spec", "paused"):
		verdict.Why += "; someone has paused it, which kubectl rollout resume ends"
	case conditions["ReplicaFailure"].isTrue():
		verdict.Why += "; " + conditions["ReplicaFailure"].message
	}
	return verdict
}

const onDeleteCaveat = "its update strategy is OnDelete, so its pods stay as they are until they are deleted"

func updatesOnDelete(u *unstructured.Unstructured) bool {
	return text(u, "spec", "updateStrategy", "type") == "OnDelete"
}

func statefulSet(s Subject) Verdict {
	replicas := number(s.Live, "spec", "replicas")
	counted := "readyReplicas"
	if number(s.Live, "spec", "minReadySeconds") > 0 {
		counted = "availableReplicas"
	}
	verdict := byKstatus(s.Live)
	if verdict.State == Ready && replicas > 0 {
		verdict = enough(s, counted, replicas)
	}
	outdated := number(s.Live, "status", "updatedReplicas") < replicas
	switch {
	case verdict.State != Ready:
	case number(s.Live, "status", "replicas") > replicas:
		return Waitingf("it has pods left to end")
	case outdated && updatesOnDelete(s.Live):
		verdict.Why = onDeleteCaveat
	}
	return verdict
}

func daemonSet(s Subject) Verdict {
	if !updatesOnDelete(s.Live) {
		return byKstatus(s.Live)
	}
	nodes := number(s.Live, "status", "desiredNumberScheduled")
	verdict := enough(s, "numberAvailable", nodes)
	if verdict.State == Ready && number(s.Live, "status", "updatedNumberScheduled") < nodes {
		verdict.Why = onDeleteCaveat
	}
	return verdict
}

// Job says whether a Job has completed or failed.
func Job(live *unstructured.Unstructured) Verdict {
	conditions := conditionsOf(live)
	switch {
	case conditions["Complete"].isTrue():
		return Verdict{State: Ready}
	case conditions["Failed"].isTrue():
		return failed(conditions["Failed"].message)
	case isSet(live, "spec", "suspend"):
		return Waitingf("suspended, so it has not run")
	}
	return Waitingf("not complete")
}

func job(s Subject) Verdict {
	verdict := Job(s.Live)
	if verdict.State == Waiting && isSet(s.Want, "spec", "suspend") && isSet(s.Live, "spec", "suspend") {
		verdict.Why += `; if nothing is meant to start it now, give its step "# step: no-wait"`
	}
	return verdict
}

func pod(s Subject) Verdict {
	phase := text(s.Live, "status", "phase")
	switch {
	case phase == "Succeeded":
		return Verdict{State: Ready}
	case phase == "Failed":
		return Verdict{Failed, "failed"}
	case text(s.Live, "spec", "restartPolicy") != "Always":
		return Waitingf("not complete")
	}
	// A pod that cannot be scheduled may get a new node, and one that crashes may find what it needs next time.
	if verdict := byKstatus(s.Live); verdict.State != Failed {
		return verdict
	}
	return Waitingf("not ready")
}

// quota waits for a changed limit to take effect. Admission goes by the status.
func quota(s Subject) Verdict {
	want, _, _ := unstructured.NestedStringMap(s.Live.Object, "spec", "hard")
	if have, _, _ := unstructured.NestedStringMap(s.Live.Object, "status", "hard"); len(have) > 0 && !maps.Equal(have, want) {
		return Waitingf("its new limits are not in effect yet")
	}
	return Verdict{State: Ready}
}

func apiService(s Subject) Verdict {
	available := conditionsOf(s.Live)["Available"]
	switch {
	case available.isTrue():
		return Verdict{State: Ready}
	case available.exists():
		return Waitingf("%s", available)
	}
	return Waitingf("no status yet")
}
