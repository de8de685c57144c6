package helm

import (
	"fmt"
	"maps"
	"reflect"
	"slices"

	status "helm.sh/helm/v4/pkg/release/common"
	release "helm.sh/helm/v4/pkg/release/v1"

	"github.com/step-upgrade/step/internal/prose"
)

// This file keeps the first step on a release of the helm program from dropping the values that the release was given.

// checkKeepsValues names keys, and never a value.
func (a *attempt) checkKeepsValues(c *content) error {
	theirs := a.takenOver()
	if theirs == nil || a.step.Adopts() {
		return nil
	}
	effective, err := c.withDefaults()
	if err != nil {
		return err
	}
	keys := droppedKeys(theirs.Config, c.merged, effective)
	if len(keys) == 0 {
		return nil
	}
	const shown = 20
	list := prose.List(keys, shown)
	return fmt.Errorf("helm gave revision %d values that the step would drop: %s. Add them to the step (helm -n %s get values %s --revision %[1]d shows them), "+
		"or agree to drop them with --adopt", theirs.Version, list, a.spec.Namespace, a.spec.Release)
}

// takenOver is the revision whose values helm upgrade would reuse, unless a step has made a revision since the release was installed.
func (h history) takenOver() *release.Release {
	for _, r := range slices.Backward(h) {
		if r.Info.Status == status.StatusUninstalled {
			break
		}
		// Helm copies the label to its own revisions, so it survives the trimming of the step's.
		if r.Labels[revisionLabel] != "" {
			return nil
		}
	}
	inEffect := h.inEffect()
	if len(inEffect) > 0 && inEffect[0].Info.Status != status.StatusFailed {
		return inEffect[0]
	}
	return inEffect.last()
}

// droppedKeys lists the paths of the old values of which the given ones say nothing, and for which the chart then has another value.
func droppedKeys(old, given, effective map[string]any) []string {
	var keys []string
	for _, key := range slices.Sorted(maps.Keys(old)) {
		now, isGiven := given[key]
		oldMap, wasMap := old[key].(map[string]any)
		givenMap, isMap := now.(map[string]any)
		switch {
		case isGiven && !isMap:
		case wasMap:
			effectiveMap, _ := effective[key].(map[string]any)
			for _, below := range droppedKeys(oldMap, givenMap, effectiveMap) {
				keys = append(keys, key+"."+below)
			}
		case !isGiven && !reflect.DeepEqual(old[key], effective[key]):
			keys = append(keys, key)
		}
	}
	return keys
}
