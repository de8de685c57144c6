package action

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/step-upgrade/step/internal/change"
	"github.com/step-upgrade/step/internal/clock"
	"github.com/step-upgrade/step/internal/kube"
	"github.com/step-upgrade/step/internal/kube/crd"
	"github.com/step-upgrade/step/internal/steps"
)

// storageLag is how long after a change to a CRD any of a cluster's API servers may still write in the earlier storage version.
const storageLag = 5 * time.Second

type migrator struct {
	request
	*steps.MigrateStorage
}

func (migrator) verbs() []string { return nil }

// missingRights says what the runner may not do beside reading the CRD, or is empty.
func (m migrator) missingRights(ctx context.Context, kinds *kube.Kinds) string {
	objects, err := kinds.Named(steps.KindName(m.CRD))
	if err != nil {
		return ""
	}
	crdStatus := kube.Definitions()
	crdStatus.Resource += "/status"
	return cmp.Or(m.MissingRights(ctx, objects, "", "", "get", "list", "patch"), m.MissingRights(ctx, crdStatus, "", m.CRD, "patch"))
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

func (m migrator) read(ctx context.Context) (definition, error) {
	found, err := m.Get(ctx, kube.Definitions().Key("", m.CRD))
	if err != nil || found == nil {
		return definition{}, cmp.Or(err, fmt.Errorf("the CRD %s %w", m.CRD, errMissing))
	}
	live := crd.Definition{Unstructured: found}
	d := definition{Unstructured: found, storage: live.Storage().Name, stored: live.Stored(), resource: live.Resource(live.Readable().Name)}
	if d.resource.Version == "" && !d.migrated() {
		return d, fmt.Errorf("the CRD %s serves no version, so its objects cannot be read", m.CRD)
	}
	return d, nil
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
	m.Changed(change.Change{Object: kube.RefOf(d.Unstructured), Verb: change.Rewritten, Reason: "all its objects are stored in " + d.storage})
	return nil
}

func (m migrator) migrate(ctx context.Context, d definition) error {
	if err := clock.Sleep(ctx, min(storageLag, d.lastChange().Add(storageLag).Sub(m.Now()))); err != nil {
		return err
	}
	// Whatever is made after this list is in the storage version already.
	objects, err := m.ListMetadata(ctx, d.resource, "", "")
	if err == nil {
		err = kube.Each(ctx, m.Notices, change.Rewritten, objects, func(ctx context.Context, o kube.Live) error { return m.rewrite(ctx, d, o) })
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
func (m migrator) rewrite(ctx context.Context, d definition, o kube.Live) error {
	return kube.OnConflict(func() error {
		patch := kube.MoveManagers(o, d.resource.GroupVersion().String(), d.retires)
		if patch == nil {
			patch = []byte("{}")
		}
		err := m.PatchMetadata(ctx, o.Key(), m.ActionManager(), patch)
		if m.MeansAbsent(ctx, o.Key(), err) {
			return nil
		}
		if kube.MissingObject(err) != nil {
			return fmt.Errorf("is still stored, but %w; create that namespace again", err)
		}
		if !apierrors.IsConflict(err) {
			return err
		}
		now := m.LookUp(ctx, o.Key())[0]
		if now.Live == nil {
			return now.Err
		}
		o = *now.Live
		return err
	})
}

// trim records that only the storage version is in use, unless the CRD has changed since its objects were listed.
func (m migrator) trim(ctx context.Context, listed definition) error {
	return kube.OnConflict(func() error {
		now, err := m.read(ctx)
		if err != nil {
			return err
		}
		if now.GetUID() != listed.GetUID() || now.GetGeneration() != listed.GetGeneration() {
			return fmt.Errorf("the CRD %s was changed while its objects were rewritten; run the step again", m.CRD)
		}
		patch := map[string]any{
			"metadata": map[string]string{"resourceVersion": now.GetResourceVersion()},
			"status":   map[string][]string{"storedVersions": {now.storage}},
		}
		_, err = m.MergePatch(ctx, kube.Definitions().Key("", m.CRD), m.ActionManager(), patch, "status")
		return err
	})
}

func (m migrator) preview(ctx context.Context) ([]change.Change, error) {
	d, err := m.read(ctx)
	if err != nil {
		return nil, err
	}
	objects, err := m.ListMetadata(ctx, d.resource, "", "")
	if err != nil {
		return nil, err
	}
	reason := fmt.Sprintf("its objects, of which it has %d, are rewritten in its storage version. That is now %s, and they may be stored in %s",
		len(objects), d.storage, strings.Join(d.stored, " or "))
	return []change.Change{{Object: kube.RefOf(d.Unstructured), Verb: change.Rewritten, Reason: reason}}, nil
}
