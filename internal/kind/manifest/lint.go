package manifest

import (
	"fmt"
	"slices"
	"strings"

	"github.com/step-upgrade/step/internal/kube"
	"github.com/step-upgrade/step/internal/kube/object"
	"github.com/step-upgrade/step/internal/steps"
)

// Lint lists what is allowed in a checked release, but is probably not meant.
func (d *Driver) Lint(release *steps.Release) []string {
	var warnings []string
	warnf := func(o *object.Object, format string, args ...any) {
		warnings = append(warnings, o.Problemf(format, args...).Error())
	}
	scaled := map[kube.Ref]bool{}
	for o := range d.Objects.Of(release.Steps) {
		scaled[object.ScaleTarget(o.Unstructured)] = true
	}
	seen := map[kube.ID]steps.ID{}
	for _, step := range release.Steps {
		objects := d.objectsOf(step)
		for _, o := range objects {
			if first, twice := seen[o.ID()]; twice && o.NameKnown() {
				warnf(o, "is also in %s; a manifest is the whole object, so each undoes the other's fields", first)
			}
			seen[o.ID()] = step.ID
		}
		for _, o := range objects {
			if kube.Protected(o.ID().Kind) && (o.Policy.Recreate || o.Policy.Versioned || o.Policy.MaxAge > 0) {
				warnf(o, "is never deleted, whatever its annotations say")
			}
			if o.GetAnnotations()[kube.AnnotationPrefix+"num-versions"] != "" && !o.Policy.Versioned {
				warnf(o, "has num-versions, which does nothing unless it is versioned")
			}
			if spec, _ := o.Object["spec"].(fields); spec["replicas"] != nil && scaled[o.Ref()] {
				warnf(o, "sets replicas, which will conflict with its HorizontalPodAutoscaler; leave the field out")
			}
		}
	}
	for _, early := range d.earlyReferences(release) {
		warnings = append(warnings, early.problem().Error())
	}
	return warnings
}

// LintSettings warns of the rules in the settings that do nothing for any manifest that has been checked.
func (d *Driver) LintSettings() (warnings []string) {
	warnf := func(line int, format string, args ...any) {
		warnings = append(warnings, (&steps.Problem{Path: d.Settings.Path, Line: line, Text: fmt.Sprintf(format, args...)}).Error())
	}
	ofKind := func(name steps.KindName) (found []*object.Object) {
		for o := range d.Objects.All() {
			if name.Matches(o.ID().Kind) {
				found = append(found, o)
			}
		}
		return found
	}
	for _, rule := range d.Settings.Ready {
		if ofKind(rule.Kind) == nil {
			warnf(rule.Line, "ready: no manifest has an object of the kind %q", rule.Kind)
		}
	}
	for _, rule := range d.Settings.References {
		// The referring kind may be one that only a controller makes, and matter for pruning alone.
		referrers := ofKind(rule.Kind)
		reaches := false
		for _, o := range referrers {
			walk(o.Object, strings.Split(rule.Path, "."), func(string, fields, func(string)) { reaches = true })
		}
		if !slices.ContainsFunc(ofKind(rule.To), func(o *object.Object) bool { return o.Policy.Versioned }) {
			warnf(rule.Line, "references: no manifest has a versioned object of the kind %q", rule.To)
		} else if referrers != nil && !reaches {
			warnf(rule.Line, "references: no %s in the manifests has a name at %s", rule.Kind, rule.Path)
		}
	}
	return warnings
}
