package manifest

import (
	"fmt"
	"slices"
	"strings"

	"github.com/step-upgrade/step/internal/kube"
	"github.com/step-upgrade/step/internal/steps"
)

// Warnings lists what is allowed in a checked release, but is probably not meant.
func (l *Library) Warnings(release *steps.Release) []string {
	var warnings []string
	warnf := func(o *Object, format string, args ...any) {
		warnings = append(warnings, o.problem(format, args...).Error())
	}
	scaled := map[kube.Ref]bool{}
	for o := range l.objectsOf(release) {
		if o.GetKind() == "HorizontalPodAutoscaler" {
			scaled[kube.Ref{Kind: kube.Text(o.Object, "spec", "scaleTargetRef", "kind"), Namespace: o.GetNamespace(), Name: kube.Text(o.Object, "spec", "scaleTargetRef", "name")}] = true
		}
	}
	versioned := l.versionedIn(release)
	seen := map[identity]steps.ID{}
	for _, step := range release.Steps {
		objects := l.parsed[keyOf(step)]
		for _, o := range objects {
			if first, twice := seen[o.identity()]; twice && o.NameKnown() {
				warnf(o, "is also in %s; a manifest is the whole object, so each undoes the other's fields", first)
			}
			seen[o.identity()] = step.ID
		}
		for _, o := range objects {
			if protected(o.Unstructured) && (o.policy.recreate || o.policy.versioned || o.policy.maxAge > 0) {
				warnf(o, "is never deleted, whatever its annotations say")
			}
			if o.GetAnnotations()[kube.AnnotationPrefix+"num-versions"] != "" && !o.policy.versioned {
				warnf(o, "has num-versions, which does nothing unless it is versioned")
			}
			if spec, _ := o.Object["spec"].(fields); spec["replicas"] != nil && scaled[kube.RefOf(o.Unstructured)] {
				warnf(o, "sets replicas, which will conflict with its HorizontalPodAutoscaler; leave the field out")
			}
			for _, ref := range l.references(o.Unstructured, versioned) {
				if _, applied := seen[ref.to.identity()]; !applied {
					warnf(o, "refers to %s %s, whose new version comes only in a later step", ref.to.GetKind(), ref.to.GetName())
				}
			}
		}
	}
	return warnings
}

// IdleRules warns of the rules in the settings that do nothing for any manifest that has been checked.
func (l *Library) IdleRules() (warnings []string) {
	warnf := func(line int, format string, args ...any) {
		warnings = append(warnings, (&steps.Problem{Path: l.settings.Path, Line: line, Text: fmt.Sprintf(format, args...)}).Error())
	}
	ofKind := func(name steps.KindName) (found []*Object) {
		for _, objects := range l.parsed {
			found = append(found, slices.DeleteFunc(slices.Clone(objects), func(o *Object) bool { return !name.Matches(o.GroupVersionKind().GroupKind()) })...)
		}
		return found
	}
	for _, rule := range l.settings.Ready {
		if ofKind(rule.Kind) == nil {
			warnf(rule.Line, "ready: no manifest has an object of the kind %q", rule.Kind)
		}
	}
	for _, rule := range l.settings.References {
		// The referring kind may be one that only a controller makes, and matter for pruning alone.
		referrers, reaches := ofKind(rule.Kind), false
		for _, o := range referrers {
			walk(o.Object, strings.Split(rule.Path, "."), func(string, fields, func(string)) { reaches = true })
		}
		if !slices.ContainsFunc(ofKind(rule.To), func(o *Object) bool { return o.policy.versioned }) {
			warnf(rule.Line, "references: no manifest has a versioned object of the kind %q", rule.To)
		} else if referrers != nil && !reaches {
			warnf(rule.Line, "references: no %s in the manifests has a name at %s", rule.Kind, rule.Path)
		}
	}
	return warnings
}
