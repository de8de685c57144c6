package manifest

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/step-upgrade/step/internal/kube"
)

// This file makes an installer's fields ours, so that the next apply removes those that the manifest lacks.

const (
	// clientSide is the manager of the fields that client-side kubectl apply has set.
	clientSide = "kubectl-client-side-apply"
	helm       = "helm"

	howToAdopt = `"# step: adopt", or --adopt for one upgrade`
)

var errNotAdopted = errors.New("a dry run cannot remove the fields that it would take over, which may be what the server refuses")

func isInstaller(manager string) bool {
	return slices.Contains([]string{"kubectl-create", "kubectl", "kubectl-replace", "kubectl-last-applied", helm, "before-first-apply"}, manager)
}

func (p *pass) takesFrom(manager string) bool {
	return (manager == clientSide && (p.Chart == nil || p.Adopt)) || manager == p.Manager || (p.Adopt && (isInstaller(manager) || slices.Contains(p.Step.Options.AdoptFrom, manager)))
}

func (p *pass) isOurs(e metav1.ManagedFieldsEntry) bool {
	return e.Manager == p.Manager && e.Operation == metav1.ManagedFieldsOperationApply && e.Subresource == ""
}

// fieldsOf lists the fields that some of an object's entries own.
func fieldsOf(live *unstructured.Unstructured, entries ...metav1.ManagedFieldsEntry) *fieldpath.Set {
	all := fieldpath.NewSet()
	for _, e := range entries {
		set := fieldpath.NewSet()
		if e.FieldsV1 == nil || set.FromJSON(bytes.NewReader(e.FieldsV1.GetRawBytes())) != nil {
			continue
		}
		for path := range set.All() {
			// Whoever applied a Secret's stringData is on record for that, though it is stored as data.
			if *path[0].FieldName == "stringData" && kindOf(live) == kindSecret {
				path = append(pathOf("data"), path[1:]...)
			}
			all.Insert(path)
		}
	}
	return all
}

func pathOf(names ...string) (path fieldpath.Path) {
	for _, name := range names {
		path = append(path, fieldpath.PathElement{FieldName: &name})
	}
	return path
}

// controlled matches the fields that the control plane keeps. An installer owns them too if it replaced or restored the object.
var controlled = regexp.MustCompile(`^\.(status\b|metadata\.(finalizers|ownerReferences)\b|` +
	`metadata\.annotations\.((deployment|pv|volume|volume\.beta)\.kubernetes\.io/|kubernetes\.io/service-account\.|deprecated\.daemonset\.)|` +
	`spec\.(volumeName|storageClassName|claimRef|nodeName|finalizers)\b|secrets\b)`)

// settingsOf lists the fields of an entry that a manifest could have set.
func settingsOf(o *Object, live *unstructured.Unstructured, e metav1.ManagedFieldsEntry) *fieldpath.Set {
	filled := ""
	if live.Object["aggregationRule"] != nil {
		filled = "rules"
	} else if kube.Text(live.Object, "type") == "kubernetes.io/service-account-token" {
		filled = "data"
	}
	settings := fieldpath.NewSet()
	for path := range fieldsOf(live, e).All() {
		if o.leavesBundle && strings.HasSuffix(path.String(), ".caBundle") {
			continue
		}
		// A custom resource may use the same words for settings of its own.
		ownWord := isCustom(live) && *path[0].FieldName != "metadata" && *path[0].FieldName != "status"
		if *path[0].FieldName != filled && (ownWord || !controlled.MatchString(path.String())) {
			settings.Insert(path)
		}
	}
	return settings
}

// settingsBy lists the settings that the chosen managers own, by the index of their entries.
func (p *pass) settingsBy(o *Object, live *unstructured.Unstructured, chosen func(manager string) bool) map[int]*fieldpath.Set {
	found := map[int]*fieldpath.Set{}
	for i, e := range live.GetManagedFields() {
		if e.Subresource != "" || p.isOurs(e) || !chosen(e.Manager) {
			continue
		}
		if settings := settingsOf(o, live, e); !settings.Empty() {
			found[i] = settings
		}
	}
	return found
}

func (p *pass) adoptable(o *Object, live *unstructured.Unstructured) map[int]*fieldpath.Set {
	return p.settingsBy(o, live, p.takesFrom)
}

// adopt takes over the fields of the managers that this pass takes from, and reports whether there were any.
func (p *pass) adopt(ctx context.Context, out *Outcome, dry bool) (bool, error) {
	for {
		live, err := kube.Get(ctx, out.api, out.Ref.Name)
		if err == nil && live != nil && p.Adopt && !dry && len(live.GetManagedFields()) == 0 {
			live, err = p.applyNothing(ctx, out, live)
		}
		if err != nil || live == nil {
			return false, err
		}
		taken := p.adoptable(out.object, live)
		switch {
		case len(taken) == 0:
			return false, nil
		case dry:
			return false, errNotAdopted
		}
		body, err := p.handOver(live, taken)
		if err == nil {
			_, err = kube.Patch(ctx, out.api, live.GetName(), types.JSONPatchType, body, metav1.PatchOptions{FieldManager: p.Manager})
		}
		if apierrors.IsConflict(err) {
			continue
		} else if err != nil {
			return false, fmt.Errorf("cannot take it over: %w", err)
		}
		out.noteAdopted(live, taken)
		return true, nil
	}
}

// applyNothing has the server give the fields of an object that has no managers, as after a restore, to before-first-apply.
func (p *pass) applyNothing(ctx context.Context, out *Outcome, live *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	nothing := &unstructured.Unstructured{}
	nothing.SetGroupVersionKind(live.GroupVersionKind())
	nothing.SetName(live.GetName())
	return kube.Call(ctx, func(ctx context.Context) (*unstructured.Unstructured, error) {
		return out.api.Apply(ctx, live.GetName(), nothing, metav1.ApplyOptions{FieldManager: p.Manager})
	})
}

func (o *Outcome) noteAdopted(live *unstructured.Unstructured, taken map[int]*fieldpath.Set) {
	for i, e := range live.GetManagedFields() {
		if taken[i] != nil && !slices.Contains(o.adopted, e.Manager) {
			o.adopted = append(o.adopted, e.Manager)
		}
	}
}

// handOver is the JSON patch that moves fields to our entry. It fails with a conflict if the object has changed since.
func (p *pass) handOver(live *unstructured.Unstructured, taken map[int]*fieldpath.Set) ([]byte, error) {
	ours := metav1.ManagedFieldsEntry{Manager: p.Manager, Operation: metav1.ManagedFieldsOperationApply, APIVersion: live.GetAPIVersion(), FieldsType: "FieldsV1"}
	all := fieldpath.NewSet()
	var entries []metav1.ManagedFieldsEntry
	var errs []error
	keep := func(e metav1.ManagedFieldsEntry, set *fieldpath.Set) {
		raw, err := set.ToJSON()
		if e.FieldsV1, errs = metav1.NewFieldsV1(string(raw)), append(errs, err); !set.Empty() {
			entries = append(entries, e)
		}
	}
	for i, e := range live.GetManagedFields() {
		switch {
		case p.isOurs(e):
			ours, all = e, all.Union(fieldsOf(live, e))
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
