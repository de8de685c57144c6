package apply

import (
	"context"
	"encoding/json"
	"reflect"
	"regexp"
	"slices"
	"strings"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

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
func (p *Pass) findLeftovers(ctx context.Context, out *Outcome) {
	var going map[int]*fieldpath.Set
	if p.Mode == Previewing && out.Before != nil {
		out.noteAdopted(out.Before, p.adoptable(out.Object, out.Before))
		going = p.shared(out.Object, out.After, out.Before)
		if after, _ := p.without(ctx, out, out.Before, joined(p.adoptable(out.Object, out.After), going)); after != nil {
			out.After = after
		}
	}
	stored := out.Applied
	if p.Dry() {
		stored = out.Before
	}
	if p.Adopt || stored == nil {
		return
	}
	left := p.settingsBy(out.Object, out.Applied, isInstaller)
	if len(left) == 0 {
		return
	}
	for i, set := range going {
		if left[i] != nil {
			left[i] = left[i].Difference(set)
		}
	}
	after, dropped := p.without(ctx, out, stored, left)
	for _, path := range dropped {
		// The server fills its defaults in again. Those are no settings.
		name := path.String()
		if !bookkeeping.MatchString(name) && after != nil && !reflect.DeepEqual(lookUp(after.Object, path), lookUp(out.Applied.Object, path)) {
			out.leftovers.paths = append(out.leftovers.paths, name)
		}
	}
	for i, e := range out.Applied.GetManagedFields() {
		if left[i] != nil {
			out.leftovers.owners = append(out.leftovers.owners, e.Manager)
		}
	}
}

// without shows, by a dry run on the stored object, what is left of the applied one without the fields that only
// the given entries own. It is nil if there are none, or if the server refuses.
func (p *Pass) without(ctx context.Context, out *Outcome, stored *unstructured.Unstructured, theirs map[int]*fieldpath.Set) (after *unstructured.Unstructured, dropped []fieldpath.Path) {
	if len(theirs) == 0 {
		return nil, nil
	}
	candidates := fieldpath.NewSet()
	held := fieldpath.NewSet()
	for i, e := range out.Applied.GetManagedFields() {
		kept := fieldsOf(out.Applied, e)
		if theirs[i] != nil {
			candidates = candidates.Union(theirs[i])
			kept = kept.Difference(theirs[i])
		}
		for path := range kept.All() {
			for n := range path {
				held.Insert(path[:n+1])
			}
		}
	}
	wanted := out.Applied.DeepCopy()
	for path := range candidates.Difference(held).All() {
		if !isKey(path) && lookUp(wanted.Object, path) != nil && lookUp(out.Object.Object, path) == nil {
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
		key := out.Key.Resource.Key(out.Key.Namespace, stored.GetName())
		after, err = p.Patch(p.About(ctx, out.Ref, true), key, types.MergePatchType, body, metav1.PatchOptions{DryRun: kube.DryRun(true)})
	}
	if err != nil {
		return nil, nil
	}
	return after, dropped
}

// warnOfInstallers says what installers still own, and what taking objects from Helm means.
func (p *Pass) warnOfInstallers(outcomes []*Outcome) {
	count := 0
	for _, o := range outcomes {
		if paths := o.leftovers.paths; len(paths) > 0 {
			count++
			if count > kube.MaxListed {
				continue
			}
			p.Warnf(`%s keeps %s, which the manifest lacks and "%s" owns; to remove what it lacks, use %s`, o.Ref, someOf(paths), strings.Join(o.leftovers.owners, `" or "`), howToAdopt)
		}
	}
	if count > kube.MaxListed {
		p.Warnf("%d more objects of %s keep settings that their manifests lack", count-kube.MaxListed, p.Step)
	}
	if p.FieldManager != kube.HelmManager && slices.ContainsFunc(outcomes, func(o *Outcome) bool { return slices.Contains(o.adopted, kube.HelmManager) }) {
		p.Warnf("%s takes objects over from Helm, whose release still exists. helm uninstall may delete them, and helm upgrade would fight over them; "+
			"to end the release and keep them, delete its Secrets, which have the labels owner=helm,name=RELEASE", p.Step)
	}
}
