package kube

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/step-upgrade/step/internal/steps"
)

// This file finds a kind by the names that people write.

// MisnamedError is a name that cannot stand for a kind, whatever an earlier step does.
type MisnamedError struct{ Text string }

func (e *MisnamedError) Error() string { return e.Text }

// Named finds a kind by any name that kubectl takes. Where kubectl would pick one of several custom kinds, it refuses.
func (k *Kinds) Named(name steps.KindName) (Resource, error) {
	word, group, qualified := strings.Cut(strings.ToLower(string(name)), ".")
	candidates := slices.DeleteFunc(slices.Clone(k.served), func(s servedKind) bool {
		return qualified && !slices.Contains([]string{s.Group, s.Version + "." + s.Group, s.Version + s.Group}, group)
	})
	for _, short := range []bool{false, true} {
		var found []Resource
		for _, s := range candidates {
			if !slices.Contains(s.names, word) && (!short || !slices.Contains(s.shortNames, word)) {
				continue
			}
			if BuiltInGroup(s.Group) {
				return s.Resource, nil
			}
			if !slices.ContainsFunc(found, func(r Resource) bool { return r.Group == s.Group }) {
				found = append(found, s.Resource)
			}
		}
		if len(found) > 1 {
			return Resource{}, &MisnamedError{fmt.Sprintf("the kind may be %s or %s; give its group", found[0].GroupKind(), found[1].GroupKind())}
		}
		if len(found) == 1 {
			return found[0], nil
		}
	}
	if meant := k.probablyMeant(word, group, candidates); meant != "" {
		return Resource{}, &MisnamedError{fmt.Sprintf("the cluster serves no kind %s; did you mean %s", name, meant)}
	}
	return Resource{}, k.whyMissing(name)
}

var versionForm = regexp.MustCompile(`^v[0-9]`)

// probablyMeant tells a name that has a slip in it from a kind that is gone, as its CRD may be. It ends the question to ask, or is empty.
func (k *Kinds) probablyMeant(word, group string, inGroup []servedKind) string {
	_, withoutVersion, _ := strings.Cut(group, ".")
	for _, s := range k.served {
		otherVersion := withoutVersion == s.Group && versionForm.MatchString(group)
		otherBuiltIn := BuiltInGroup(s.Group) && (!strings.Contains(group, ".") || BuiltInGroup(group))
		otherGroup := otherBuiltIn || steps.IsTypo(group, s.Group) || strings.HasPrefix(s.Group, group+".")
		if group != "" && slices.Contains(s.names, word) && (otherVersion || otherGroup) {
			return s.GroupKind().String() + "?"
		}
	}
	for _, s := range inGroup {
		if !slices.ContainsFunc(s.names, func(known string) bool { return steps.IsTypo(word, known) }) {
			continue
		}
		if group != "" {
			return s.GroupKind().String() + "?"
		}
		return s.Kind + "? If not, give its group"
	}
	return ""
}

// whyMissing is [ErrNotServed], unless the kind may be one of an API that is down.
func (k *Kinds) whyMissing(name steps.KindName) error {
	_, group, _ := strings.Cut(strings.ToLower(string(name)), ".")
	for down := range k.down {
		if group == "" || group == down || strings.HasSuffix(group, "."+down) {
			return fmt.Errorf("cannot tell whether the cluster serves %s, as the API %s is down", name, down)
		}
	}
	return ErrNotServed
}

// NamesOf lists the words that kubectl takes for a kind.
func (k *Kinds) NamesOf(kind schema.GroupKind) []string {
	for _, s := range k.served {
		if s.GroupKind() == kind {
			return slices.Concat(s.names, s.shortNames)
		}
	}
	return []string{strings.ToLower(kind.Kind)}
}
