package readiness

import (
	"reflect"
	"slices"
	"time"
)

// statusGrace is how long a controller is given to react, where the status cannot show whether it has.
const statusGrace = 2 * time.Second

// custom judges a custom resource by the conventions that operators share.
func custom(s Subject) Verdict {
	status, _ := s.Live.Object["status"].(map[string]any)
	observed, tracksGeneration := generationOf(status["observedGeneration"])
	// Without a status subresource, writing the status raises the generation too.
	wanted := s.Applied.GetGeneration()
	if !s.HasStatus {
		wanted--
	}
	switch {
	case s.Live.GetDeletionTimestamp() != nil:
		return Waitingf("it is being deleted")
	case isSet(s.Want, "spec", "suspend") || isSet(s.Want, "spec", "paused"):
		return Verdict{Ready, "its manifest suspends it, so it was not awaited"}
	case len(status) == 0 && s.HasStatus && s.Waited < statusGrace:
		return Waitingf("no status yet")
	case tracksGeneration && observed < wanted:
		return Waitingf("its status is for generation %d, not %d", observed, wanted)
	}

	conditions := conditionsOf(s.Live)
	for _, c := range deciding(conditions, s.Live.GetKind()) {
		tracksGeneration = tracksGeneration || c.generation > 0
		if c.generation > 0 && c.generation < wanted {
			return Waitingf("its condition %s is for generation %d, not %d", c.name, c.generation, wanted)
		}
	}
	// Nothing says which generation this status is about, and it is the one from before the change.
	if !tracksGeneration && s.Changed && len(status) > 0 && s.Waited < statusGrace && reflect.DeepEqual(s.Live.Object["status"], s.Applied.Object["status"]) {
		return Waitingf("its status has not changed yet")
	}
	if verdict := byConditions(conditions, s.Live.GetKind(), wanted); verdict.State != Ready {
		return verdict
	}
	for _, field := range []string{"ready", "readyToUse"} {
		if status[field] == false {
			return Waitingf("status.%s is false", field)
		}
	}
	phase := text(s.Live, "status", "phase")
	verdict := byPhase(phase, s.Live.GetKind())
	switch {
	case len(deciding(conditions, s.Live.GetKind())) == 0:
		return verdict
	case verdict.State == Failed:
		return Verdict{Ready, "its phase is " + phase + `, although its conditions say that it is ready; to go by the phase, add a "ready" rule to step.yaml`}
	}
	return Verdict{State: Ready}
}

// deciding lists the conditions that have to be true.
func deciding(conditions map[string]condition, kind string) []condition {
	// Synced, as Crossplane has it, says whether the change was taken. Ready can stay true if it was not.
	names := []string{"Ready", "Synced"}
	if !conditions["Ready"].exists() {
		names = []string{"Succeeded", "Available", "Healthy", "Reconciled", "Synced", "Accepted", "Programmed"}
	}
	var list []condition
	for _, name := range names {
		list = append(list, conditions[name])
	}
	// A GatewayClass is pending from birth, and may be applied long before its controller.
	return slices.DeleteFunc(list, func(c condition) bool {
		return !c.exists() || (kind == "GatewayClass" && c.generation == 0 && !c.isFalse())
	})
}

func byConditions(conditions map[string]condition, kind string, generation int64) Verdict {
	holds := func(c condition) bool { return c.isTrue() && (c.generation == 0 || c.generation >= generation) }
	switch {
	case conditions["Succeeded"].isFalse() && !conditions["Ready"].exists():
		return failed(conditions["Succeeded"].String())
	case holds(conditions["Stalled"]):
		return failed(conditions["Stalled"].String())
	case holds(conditions["Failed"]) && !conditions["Ready"].isTrue() && !conditions["Succeeded"].isTrue():
		return failed(conditions["Failed"].String())
	}
	for _, name := range []string{"Reconciling", "NotReady"} {
		if holds(conditions[name]) {
			return Waitingf("%s", conditions[name])
		}
	}
	for _, c := range deciding(conditions, kind) {
		if !c.isTrue() {
			return Waitingf("%s", c)
		}
	}
	return Verdict{State: Ready}
}
