// Package change describes what a step does, or would do, to one object. Previews, JSON results and the log are made from it.
package change

import (
	"fmt"
	"strings"
)

// Object names an object for people. A cluster-scoped one has no Namespace.
// Without a Name, it stands for all that match its selectors.
type Object struct {
	Kind              string `json:"kind,omitempty"`
	Namespace         string `json:"namespace,omitempty"`
	Name              string `json:"name,omitempty"`
	Selector          string `json:"selector,omitempty"`
	NamespaceSelector string `json:"namespaceSelector,omitempty"`
}

func (o Object) String() string {
	switch {
	case o.NamespaceSelector != "":
		return fmt.Sprintf("%s in namespaces with %s", Object{Kind: o.Kind, Name: o.Name, Selector: o.Selector}, o.NamespaceSelector)
	case o.Name == "" && o.Selector == "" && o.Namespace != "":
		return o.Kind + " in " + o.Namespace
	case o.Name == "" && o.Selector == "":
		return o.Kind
	case o.Selector != "" && o.Namespace != "":
		return fmt.Sprintf("%s with %s in %s", o.Kind, o.Selector, o.Namespace)
	case o.Selector != "":
		return fmt.Sprintf("%s with %s", o.Kind, o.Selector)
	case o.Namespace != "":
		return fmt.Sprintf("%s %s/%s", o.Kind, o.Namespace, o.Name)
	}
	return o.Kind + " " + o.Name
}

// Verb is what happens to an object.
type Verb string

// The verbs.
const (
	Applied     Verb = "applied" // an upgrade does not read first, so it cannot tell the next three apart
	Created     Verb = "created"
	Configured  Verb = "configured"
	Unchanged   Verb = "unchanged"
	Replaced    Verb = "replaced"
	NewVersion  Verb = "new-version"
	Awaited     Verb = "awaited"
	Deleted     Verb = "deleted"
	Orphaned    Verb = "orphaned" // deleted without the objects that it owns
	Pruned      Verb = "pruned"
	Kept        Verb = "kept"
	Absent      Verb = "absent"
	Patched     Verb = "patched"
	Scaled      Verb = "scaled"
	Restarted   Verb = "restarted"
	Held        Verb = "held" // kept at the count of a Scale
	Rewritten   Verb = "rewritten"
	Hook        Verb = "hook"
	NewRevision Verb = "new-revision"
	Uninstalled Verb = "uninstalled"
	WouldFail   Verb = "would-fail"
	Unchecked   Verb = "unchecked"
)

// Change is what happens to one object, and why. It has no Object if it is about a whole step or action.
type Change struct {
	Object      Object   `json:"object,omitzero"`
	Verb        Verb     `json:"verb"`
	Reason      string   `json:"reason,omitempty"`
	AdoptedFrom []string `json:"adoptedFrom,omitempty"`
	// Diff is made from Before and After when a preview is masked. Either of those may be nil.
	Diff          string         `json:"diff,omitempty"`
	Before, After map[string]any `json:"-"`
}

// Failing is the change that an error would prevent.
func Failing(o Object, err error) Change {
	return Change{Object: o, Verb: WouldFail, Reason: err.Error()}
}

// NotYetKnown is a change that depends on what an earlier step does.
func NotYetKnown(o Object, why error) Change {
	return Change{Object: o, Verb: Unchecked, Reason: why.Error()}
}

// IsNone reports a change about which there is nothing to say.
func (c Change) IsNone() bool {
	return c.Verb == Unchanged && c.Reason == "" && len(c.AdoptedFrom) == 0
}

func (c Change) String() string {
	if c.Object == (Object{}) {
		return c.Phrase()
	}
	return c.Object.String() + ": " + c.Phrase()
}

// Phrase is the change without its object, such as "scaled from 3 to 0".
func (c Change) Phrase() string {
	if len(c.AdoptedFrom) == 0 {
		return c.verbWithReason()
	}
	adoption := "adopted from " + strings.Join(c.AdoptedFrom, " and ")
	if c.Verb == Unchanged {
		return adoption
	}
	return c.verbWithReason() + ", and " + adoption
}

func (c Change) verbWithReason() string {
	if c.Reason == "" {
		return c.Verb.words()
	}
	switch c.Verb {
	case Unchanged, Absent, Rewritten, Hook, NewRevision:
		return c.Reason // It is a whole phrase, such as "stays at 0".
	case Scaled, Held:
		return c.Verb.words() + " " + c.Reason
	case Awaited:
		return "awaited; " + c.Reason
	case WouldFail, Unchecked:
		return c.Verb.words() + ": " + c.Reason
	}
	return c.Verb.words() + ", as " + c.Reason
}

func (v Verb) words() string {
	switch v {
	case Absent:
		return "already absent"
	case Orphaned:
		return "deleted, and what belongs to it stays"
	case Unchecked:
		return "cannot be checked yet"
	}
	return strings.ReplaceAll(string(v), "-", " ")
}
