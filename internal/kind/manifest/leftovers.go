package manifest

import (
	"context"
	"encoding/json"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
	"sigs.k8s.io/structured-merge-diff/v6/value"

	"github.com/step-upgrade/step/internal/kube"
)

// This file finds the settings that an installer still owns and the manifest lacks.

// leftovers are those of one object.
type leftovers struct {
	owners []string
	paths  []string
}

// bookkeeping matches what installers note on an object for themselves.
var bookkeeping = regexp.MustCompile(`^\.metadata\.(labels|annotations)($|\.(meta\.helm\.sh/|app\.kubernetes\.io/managed-by$|kubectl\.kubernetes\.io/))`)

// findLeftovers notes an applied object's leftovers. In a preview, it also takes out those that adoption would remove.
func (p *pass) findLeftovers(ctx context.Context, out *Outcome) {
	if p.mode == previewing && out.before != nil {
		out.noteAdopted(out.before, p.adoptable(out.object, out.before))
		if after, _ := p.without(ctx, out, out.before, p.adoptable(out.object, out.after)); after != nil {
			out.after = after
		}
	}
	stored := out.applied
	if p.dry() {
		stored = out.before
	}
	if p.Adopt || stored == nil {
		return
	}
	left := p.settingsBy(out.object, out.applied, isInstaller)
	after, dropped := p.without(ctx, out, stored, left)
	for _, path := range dropped {
		// The server fills its defaults in again. Those are no settings.
		if name := path.String(); !bookkeeping.MatchString(name) && after != nil && !reflect.DeepEqual(lookUp(after.Object, path), lookUp(out.applied.Object, path)) {
			out.leftovers.paths = append(out.leftovers.paths, name)
		}
	}
	for i, e := range out.applied.GetManagedFields() {
		if left[i] != nil {
			out.leftovers.owners = append(out.leftovers.owners, e.Manager)
		}
	}
}

// without shows, by a dry run on the stored object, what is left of the applied one without the fields that only
// the given entries own. It is nil if there are none, or if the server refuses.
func (p *pass) without(ctx context.Context, out *Outcome, stored *unstructured.Unstructured, theirs map[int]*fieldpath.Set) (after *unstructured.Unstructured, dropped []fieldpath.Path) {
	if len(theirs) == 0 {
		return nil, nil
	}
	candidates, held := fieldpath.NewSet(), fieldpath.NewSet()
	for i, e := range out.applied.GetManagedFields() {
		kept := fieldsOf(out.applied, e)
		if theirs[i] != nil {
			candidates, kept = candidates.Union(theirs[i]), kept.Difference(theirs[i])
		}
		for path := range kept.All() {
			for n := range path {
				held.Insert(path[:n+1])
			}
		}
	}
	wanted := out.applied.DeepCopy()
	for path := range candidates.Difference(held).All() {
		if !isKey(path) && lookUp(wanted.Object, path) != nil && lookUp(out.object.Object, path) == nil {
			drop(wanted.Object, path)
			dropped = append(dropped, path.Copy())
		}
	}
	if dropped == nil {
		return nil, nil
	}
	from, _ := json.Marshal(kube.WithoutServerFields(stored)) // Both came from JSON.
	to, _ := json.Marshal(kube.WithoutServerFields(wanted))
	body, err := jsonpatch.CreateMergePatch(from, to)
	if err == nil {
		after, err = kube.Patch(p.About(ctx, out.Ref, true), out.api, stored.GetName(), types.MergePatchType, body, metav1.PatchOptions{DryRun: []string{metav1.DryRunAll}})
	}
	if err != nil {
		return nil, nil
	}
	return after, dropped
}

// isKey reports a field by which its list item is known.
func isKey(path fieldpath.Path) bool {
	n := len(path)
	return n > 1 && path[n-2].Key != nil && path[n-1].FieldName != nil && slices.ContainsFunc(*path[n-2].Key, func(f value.Field) bool { return f.Name == *path[n-1].FieldName })
}

func isItem(item any, step fieldpath.PathElement) bool {
	if step.Value != nil {
		return value.Equals(value.NewValueInterface(item), *step.Value)
	}
	entries, _ := item.(fields)
	return step.Key != nil && !slices.ContainsFunc(*step.Key, func(f value.Field) bool { return !value.Equals(value.NewValueInterface(entries[f.Name]), f.Value) })
}

// lookUp is the value at a path, or nil.
func lookUp(node any, path fieldpath.Path) any {
	for _, step := range path {
		entries, _ := node.(fields)
		items, _ := node.([]any)
		if node = nil; step.FieldName != nil {
			node = entries[*step.FieldName]
		} else if i := slices.IndexFunc(items, func(item any) bool { return isItem(item, step) }); i >= 0 {
			node = items[i]
		}
	}
	return node
}

// drop removes the value at a path that has one.
func drop(object fields, path fieldpath.Path) {
	n := len(path) - 1
	if entries, isMap := lookUp(object, path[:n]).(fields); isMap {
		delete(entries, *path[n].FieldName)
	} else if holder, isMap := lookUp(object, path[:n-1]).(fields); isMap {
		items, _ := holder[*path[n-1].FieldName].([]any)
		holder[*path[n-1].FieldName] = slices.DeleteFunc(items, func(item any) bool { return isItem(item, path[n]) })
	}
}

// warnOfInstallers says what installers still own, and what taking objects from Helm means.
func (p *pass) warnOfInstallers(outcomes []*Outcome) {
	const shownPaths = 3
	count := 0
	for _, o := range outcomes {
		if paths := o.leftovers.paths; len(paths) > 0 {
			if count++; count > kube.MaxListed {
				continue
			}
			list := strings.Join(paths[:min(len(paths), shownPaths)], ", ")
			if len(paths) > shownPaths {
				list += fmt.Sprintf(" and %d more", len(paths)-shownPaths)
			}
			p.Warnf(`%s keeps %s, which the manifest lacks and "%s" owns; to remove what it lacks, use %s`, o.Ref, list, strings.Join(o.leftovers.owners, `" or "`), howToAdopt)
		}
	}
	if count > kube.MaxListed {
		p.Warnf("%d more objects of %s keep settings that their manifests lack", count-kube.MaxListed, p.Step.ID)
	}
	if p.Chart == nil && slices.ContainsFunc(outcomes, func(o *Outcome) bool { return slices.Contains(o.adopted, helm) }) {
		p.Warnf("%s takes objects over from Helm, whose release still exists. helm uninstall may delete them, and helm upgrade would fight over them; "+
			"to end the release and keep them, delete its Secrets, which have the labels owner=helm,name=RELEASE", p.Step.ID)
	}
}
