package apply

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/step-upgrade/step/internal/kube"
	"github.com/step-upgrade/step/internal/kube/object"
)

// This file makes an installer's fields ours, so that the next apply removes those that the manifest lacks.

// KubectlApply is the manager of the fields that client-side kubectl apply has set.
const KubectlApply = "kubectl-client-side-apply"

const howToAdopt = `"# step: adopt", or --adopt for one upgrade`

var errNotAdopted = errors.New("a dry run cannot remove the fields that it would take over, which may be what the server refuses")

func isInstaller(manager string) bool {
	return slices.Contains([]string{
		"kubectl-create",
		"kubectl",
		"kubectl-replace",
		"kubectl-last-applied",
		kube.HelmManager,
		"before-first-apply",
	}, manager)
}

func (p *Pass) takesFrom(manager string) bool {
	if manager == p.FieldManager || slices.Contains(p.TakeFrom, manager) {
		return true
	}
	return p.Adopt && (manager == KubectlApply || isInstaller(manager) || slices.Contains(p.AdoptFrom, manager))
}

func (p *Pass) isOurs(e metav1.ManagedFieldsEntry) bool {
	return e.Manager == p.FieldManager && e.Operation == metav1.ManagedFieldsOperationApply && e.Subresource == ""
}

// controlled matches the fields that the control plane keeps. An installer owns them too if it replaced or restored the object.
var controlled = regexp.MustCompile(`^\.(status\b|metadata\.(finalizers|ownerReferences)\b|` +
	`metadata\.annotations\.((deployment|pv|volume|volume\.beta)\.kubernetes\.io/|kubernetes\.io/service-account\.|deprecated\.daemonset\.)|` +
	`spec\.(volumeName|storageClassName|claimRef|nodeName|finalizers)\b|secrets\b)`)

// settingsOf lists the fields of an entry that a manifest could have set.
func settingsOf(o *object.Object, live *unstructured.Unstructured, e metav1.ManagedFieldsEntry) *fieldpath.Set {
	filled := ""
	if live.Object["aggregationRule"] != nil {
		filled = "rules"
	} else if kube.Text(live.Object, "type") == "kubernetes.io/service-account-token" {
		filled = "data"
	}
	settings := fieldpath.NewSet()
	for path := range fieldsOf(live, e).All() {
		if o.LeavesBundle && strings.HasSuffix(path.String(), ".caBundle") {
			continue
		}
		// A custom resource may use the same words for settings of its own.
		ownWord := object.IsCustom(live) && *path[0].FieldName != "metadata" && *path[0].FieldName != "status"
		if *path[0].FieldName != filled && (ownWord || !controlled.MatchString(path.String())) {
			settings.Insert(path)
		}
	}
	return settings
}

// settingsBy lists the settings that the chosen managers own, by the index of their entries.
func (p *Pass) settingsBy(o *object.Object, live *unstructured.Unstructured, chosen func(manager string) bool) map[int]*fieldpath.Set {
	counts := func(e metav1.ManagedFieldsEntry) bool {
		return e.Subresource == "" && !p.isOurs(e) && chosen(e.Manager)
	}
	found := map[int]*fieldpath.Set{}
	if !slices.ContainsFunc(managersOf(live), counts) {
		return found
	}
	for i, e := range live.GetManagedFields() {
		if !counts(e) {
			continue
		}
		if settings := settingsOf(o, live, e); !settings.Empty() {
			found[i] = settings
		}
	}
	return found
}

// managersOf lists an object's entries without their fields, which are slow to convert.
func managersOf(live *unstructured.Unstructured) (entries []metav1.ManagedFieldsEntry) {
	for _, e := range kube.MapsAt(live.Object, "metadata.managedFields") {
		entries = append(entries, metav1.ManagedFieldsEntry{
			Manager:     kube.Text(e, "manager"),
			Operation:   metav1.ManagedFieldsOperationType(kube.Text(e, "operation")),
			Subresource: kube.Text(e, "subresource"),
		})
	}
	return entries
}

func (p *Pass) adoptable(o *object.Object, live *unstructured.Unstructured) map[int]*fieldpath.Set {
	return p.settingsBy(o, live, p.takesFrom)
}

// fieldFinder lists some of an object's fields, by the index of the entries that own them.
type fieldFinder func(live *unstructured.Unstructured) map[int]*fieldpath.Set

// adopt takes over the fields of the managers that this pass takes from, and those that more lists, which may be nil.
// It reports whether there were any.
func (p *Pass) adopt(ctx context.Context, out *Outcome, dry bool, more fieldFinder) (adopted bool, err error) {
	err = kube.OnConflict(func() error {
		live, err := p.Get(ctx, out.Key)
		if err == nil && live != nil && p.Adopt && !dry && len(live.GetManagedFields()) == 0 {
			live, err = p.applyNothing(ctx, out, live)
		}
		if err != nil || live == nil {
			return err
		}
		adoptable := p.adoptable(out.Object, live)
		taken := adoptable
		if more != nil {
			taken = joined(adoptable, more(live))
		}
		switch {
		case len(taken) == 0:
			return nil
		case dry:
			return errNotAdopted
		}
		body, err := p.handOver(live, taken)
		if err == nil {
			_, err = p.Patch(ctx, out.Key, types.JSONPatchType, body, metav1.PatchOptions{FieldManager: p.FieldManager})
		}
		if err != nil {
			return fmt.Errorf("cannot take it over: %w", err)
		}
		out.noteAdopted(live, adoptable)
		adopted = true
		return nil
	})
	return adopted, err
}

// applyNothing has the server give the fields of an object that has no managers, as after a restore, to before-first-apply.
func (p *Pass) applyNothing(ctx context.Context, out *Outcome, live *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	nothing := &unstructured.Unstructured{}
	nothing.SetGroupVersionKind(live.GroupVersionKind())
	nothing.SetName(live.GetName())
	return p.send(ctx, out, nothing, false, false)
}

func (o *Outcome) noteAdopted(live *unstructured.Unstructured, taken map[int]*fieldpath.Set) {
	for i, e := range live.GetManagedFields() {
		if taken[i] != nil && !slices.Contains(o.adopted, e.Manager) {
			o.adopted = append(o.adopted, e.Manager)
		}
	}
}

// handOver is the JSON patch that moves fields to our entry. It fails with a conflict if the object has changed since.
func (p *Pass) handOver(live *unstructured.Unstructured, taken map[int]*fieldpath.Set) ([]byte, error) {
	ours := metav1.ManagedFieldsEntry{
		Manager:    p.FieldManager,
		Operation:  metav1.ManagedFieldsOperationApply,
		APIVersion: live.GetAPIVersion(),
		FieldsType: "FieldsV1",
	}
	all := fieldpath.NewSet()
	var entries []metav1.ManagedFieldsEntry
	var errs []error
	keep := func(e metav1.ManagedFieldsEntry, set *fieldpath.Set) {
		raw, err := set.ToJSON()
		errs = append(errs, err)
		e.FieldsV1 = metav1.NewFieldsV1(string(raw))
		if !set.Empty() {
			entries = append(entries, e)
		}
	}
	for i, e := range live.GetManagedFields() {
		switch {
		case p.isOurs(e):
			ours = e
			all = all.Union(fieldsOf(live, e))
		case taken[i] != nil:
			all = all.Union(taken[i])
			keep(e, fieldsOf(live, e).Difference(taken[i]))
		default:
			entries = append(entries, e)
		}
	}
	keep(ours, all)
	body, err := json.Marshal([]fields{
		{"op": "replace", "path": "/metadata/managedFields", "value": entries},
		{"op": "replace", "path": "/metadata/resourceVersion", "value": live.GetResourceVersion()},
	})
	return body, errors.Join(append(errs, err)...)
}
