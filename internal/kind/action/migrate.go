package action

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/step-upgrade/step/internal/clock"
	"github.com/step-upgrade/step/internal/kube"
	"github.com/step-upgrade/step/internal/progress"
	"github.com/step-upgrade/step/internal/steps"
)

// storageLag is how long after a change to a CRD any of a cluster's API servers may still write in the earlier storage version.
const storageLag = 5 * time.Second

type migrator struct {
	job
	*steps.MigrateStorage
}

func (migrator) verbs() []string { return nil }

// missingRights says what the runner may not do beside reading the CRD, or is empty.
func (m migrator) missingRights(ctx context.Context, kinds *kube.Kinds) string {
	objects, err := kinds.Named(steps.KindName(m.CRD))
	if err != nil {
		return ""
	}
	status, _ := kinds.Named(m.Choices()[0].Kind)
	status.Resource += "/status"
	return cmp.Or(m.MissingRights(ctx, objects, "", "", "get", "list", "patch"), m.MissingRights(ctx, status, "", m.CRD, "patch"))
}

// definition is what matters here of a CRD.
type definition struct {
	*unstructured.Unstructured
	storage  string
	stored   []string
	resource kube.Resource
}

func (d definition) migrated() bool { return slices.Equal(d.stored, []string{d.storage}) }

// retires reports an API version that objects may have been stored in, and that is not the one in which they are rewritten.
func (d definition) retires(apiVersion string) bool {
	name := strings.TrimPrefix(apiVersion, d.resource.Group+"/")
	return name != d.storage && name != d.resource.Version && slices.Contains(d.stored, name)
}

func versionsOf(crd *unstructured.Unstructured) (versions []map[string]any) {
	items, _, _ := unstructured.NestedFieldNoCopy(crd.Object, "spec", "versions")
	list, _ := items.([]any)
	for _, item := range list {
		version, _ := item.(map[string]any)
		versions = append(versions, version)
	}
	return versions
}

func (m migrator) read(ctx context.Context) (d definition, err error) {
	if d.Unstructured, err = kube.Get(ctx, m.Definitions(), m.CRD); err != nil || d.Unstructured == nil {
		return d, cmp.Or(err, fmt.Errorf("the CRD %s %w", m.CRD, errMissing))
	}
	spec := func(path ...string) string { return kube.Text(d.Object, append([]string{"spec"}, path...)...) }
	d.stored, _, _ = unstructured.NestedStringSlice(d.Object, "status", "storedVersions")
	d.resource = kube.Resource{Kind: spec("names", "kind"), Namespaced: spec("scope") == "Namespaced"}
	d.resource.Group, d.resource.Resource = spec("group"), spec("names", "plural")
	for _, v := range versionsOf(d.Unstructured) {
		if v["storage"] == true {
			d.storage = kube.Text(v, "name")
		}
		if v["served"] == true && (v["storage"] == true || d.resource.Version == "") {
			d.resource.Version = kube.Text(v, "name")
		}
	}
	if d.resource.Version == "" && !d.migrated() {
		return d, fmt.Errorf("the CRD %s serves no version, so its objects cannot be read", m.CRD)
	}
	return d, nil
}

func (m migrator) objects(ctx context.Context, d definition) ([]kube.Live, error) {
	items, err := m.ListMetadata(ctx, d.resource, "", "")
	objects := make([]kube.Live, len(items))
	for i := range items {
		objects[i] = kube.Live{Resource: d.resource, Metadata: &items[i]}
	}
	return objects, err
}

func (m migrator) run(ctx context.Context) error {
	d, err := m.read(ctx)
	if err != nil {
		return err
	}
	if !d.migrated() {
		if err := m.migrate(ctx, d); err != nil {
			return err
		}
	}
	m.Emit(progress.ObjectChanged{Object: kube.RefOf(d.Unstructured), Change: "all its objects are stored in " + d.storage})
	return nil
}

func (m migrator) migrate(ctx context.Context, d definition) error {
	if err := clock.Sleep(ctx, min(storageLag, d.lastChange().Add(storageLag).Sub(m.Now()))); err != nil {
		return err
	}
	// Whatever is made after this list is in the storage version already.
	objects, err := m.objects(ctx, d)
	if err == nil {
		err = m.Each(ctx, "rewritten", kube.Refs(objects), func(ctx context.Context, i int) error { return m.rewrite(ctx, d, objects[i].Metadata) })
	}
	if err != nil {
		return err
	}
	return m.trim(ctx, d)
}

func (d definition) lastChange() (last time.Time) {
	for _, e := range d.GetManagedFields() {
		if e.Time != nil && e.Time.After(last) {
			last = e.Time.Time
		}
	}
	return last
}

// rewrite sends a patch that changes none of the object's content. The server itself reads it and stores it again, so no other's edit can be lost.
func (m migrator) rewrite(ctx context.Context, d definition, o *kube.Metadata) error {
	api := m.Metadata.Resource(d.resource.GroupVersionResource).Namespace(o.Namespace)
	for {
		patch := kube.MoveManagers(o, d.resource.GroupVersion().String(), d.retires)
		if patch == nil {
			patch = []byte("{}")
		}
		_, err := kube.Call(ctx, func(ctx context.Context) (*kube.Metadata, error) {
			return api.Patch(ctx, o.Name, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: m.ActionManager()})
		})
		changed := apierrors.IsConflict(err)
		if name := o.Name; changed {
			o, err = kube.Read(ctx, func(ctx context.Context) (*kube.Metadata, error) { return api.Get(ctx, name, metav1.GetOptions{}) })
		}
		if kube.IsAbsent(err) {
			return nil
		} else if err != nil || !changed {
			return err
		}
	}
}

// trim records that only the storage version is in use, unless the CRD has changed since its objects were listed.
func (m migrator) trim(ctx context.Context, listed definition) error {
	for {
		now, err := m.read(ctx)
		if err != nil {
			return err
		}
		if now.GetUID() != listed.GetUID() || now.GetGeneration() != listed.GetGeneration() {
			return fmt.Errorf("the CRD %s was changed while its objects were rewritten; run the step again", m.CRD)
		}
		body, _ := json.Marshal(map[string]any{"metadata": map[string]string{"resourceVersion": now.GetResourceVersion()}, "status": map[string][]string{"storedVersions": {now.storage}}})
		_, err = kube.Call(ctx, func(ctx context.Context) (*unstructured.Unstructured, error) {
			return m.Definitions().Patch(ctx, m.CRD, types.MergePatchType, body, metav1.PatchOptions{FieldManager: m.ActionManager()}, "status")
		})
		if !apierrors.IsConflict(err) {
			return err
		}
	}
}

func (m migrator) preview(ctx context.Context, out io.Writer) error {
	d, err := m.read(ctx)
	if err != nil {
		return err
	}
	objects, err := m.objects(ctx, d)
	if err == nil {
		fmt.Fprintf(out, "%s: its objects, of which it has %d, are rewritten in its storage version. That is now %s, and they may be stored in %s\n",
			kube.RefOf(d.Unstructured), len(objects), d.storage, strings.Join(d.stored, " or "))
	}
	return err
}
