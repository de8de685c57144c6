package store

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/steps"
)

const (
	namePrefix = "step-"
	// RecordLabel is on the ConfigMap of a record, and names its component.
	RecordLabel = "step.upgrade/record"
	// PhaseLabel is there too, so that kubectl can select by it. It is never read back.
	PhaseLabel   = "step.upgrade/phase"
	recordKey    = "record"
	fieldManager = "step"
)

// ConfigMapStore keeps the record in the ConfigMap step-<name>.
type ConfigMapStore struct {
	client    typedcorev1.CoreV1Interface
	namespace string
	name      steps.Component
	serverNow func() time.Time
	// Labels are put on every object that the store writes.
	Labels    map[string]string
	announcer *Announcer // nil unless it was asked for

	mu   sync.Mutex
	seen *corev1.ConfigMap // as last read or written, so that a write keeps others' labels and keys
	// known counts the history events that are no news. It stands still while a write is unanswered, as that may have landed.
	known      int
	unanswered bool
}

// NewConfigMapStore makes a store. serverNow gives the API server's time as of its latest
// reply, or the zero time.
func NewConfigMapStore(client typedcorev1.CoreV1Interface, namespace string, name steps.Component, serverNow func() time.Time) *ConfigMapStore {
	return &ConfigMapStore{client: client, namespace: namespace, name: name, serverNow: serverNow}
}

func (s *ConfigMapStore) String() string { return s.describe(s.name) }

func (s *ConfigMapStore) describe(name steps.Component) string {
	return fmt.Sprintf("ConfigMap %s/%s%s", s.namespace, namePrefix, name)
}

// Object names the ConfigMap.
func (s *ConfigMapStore) Object() types.NamespacedName {
	return types.NamespacedName{Namespace: s.namespace, Name: s.objectName()}
}

func (s *ConfigMapStore) objectName() string { return namePrefix + string(s.name) }

// Load implements [Store].
func (s *ConfigMapStore) Load(ctx context.Context) (Snapshot, error) {
	object, err := s.client.ConfigMaps(s.namespace).Get(ctx, s.objectName(), metav1.GetOptions{})
	// A 404 from a proxy, or from a wrong URL, says nothing about the record.
	if apierrors.IsNotFound(err) && !apierrors.IsUnexpectedServerError(err) && names(err, s.objectName()) {
		return Snapshot{Record: checkpoint.New(s.name)}, nil
	}
	if err != nil {
		return Snapshot{}, &Error{Op: OpRead, Where: s.String(), Cause: err}
	}
	snapshot, err := s.snapshot(s.name, object)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.seen = object
	if err == nil && !s.unanswered {
		s.known = snapshot.Record.EventCount()
	} else if err == nil {
		s.announce(object, snapshot.Record)
	}
	return snapshot, err
}

func (s *ConfigMapStore) snapshot(name steps.Component, object *corev1.ConfigMap) (snapshot Snapshot, err error) {
	snapshot.Revision = Revision(object.ResourceVersion)
	var written time.Time
	for _, entry := range object.ManagedFields {
		if entry.Manager == fieldManager && entry.Time != nil && entry.Time.After(written) {
			written = entry.Time.Time
		}
	}
	snapshot.Written = written
	if now := s.serverNow(); !written.IsZero() && now.After(written) {
		snapshot.Idle = now.Sub(written)
	}
	snapshot.Record = checkpoint.New(name)
	if !madeAhead(object) {
		snapshot.Record, err = s.decode(name, object)
	}
	return snapshot, err
}

// madeAhead recognises an empty ConfigMap that someone made for the record, as to satisfy a policy.
// One that step has written to, and that was emptied since, is a damaged record.
func madeAhead(object *corev1.ConfigMap) bool {
	return len(object.Data)+len(object.BinaryData) == 0 &&
		!slices.ContainsFunc(object.ManagedFields, func(e metav1.ManagedFieldsEntry) bool { return e.Manager == fieldManager })
}

func names(err error, name string) bool {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	return ok && status.ErrStatus.Details != nil && status.ErrStatus.Details.Name == name
}

func (s *ConfigMapStore) decode(name steps.Component, object *corev1.ConfigMap) (*checkpoint.Record, error) {
	r, err := decodeFor(name, []byte(object.Data[recordKey]))
	if _, present := object.Data[recordKey]; !present {
		err = &checkpoint.CorruptError{Cause: fmt.Errorf("it has no key %q", recordKey)}
	}
	if err != nil {
		return nil, &Error{Op: OpRead, Where: s.describe(name), Cause: err}
	}
	return r, nil
}

// Save implements [Store].
func (s *ConfigMapStore) Save(ctx context.Context, r *checkpoint.Record, at Revision) (Revision, error) {
	object, err := s.object(r, at)
	client := s.client.ConfigMaps(s.namespace)
	switch {
	case err != nil:
	case at == "":
		object, err = client.Create(ctx, object, metav1.CreateOptions{FieldManager: fieldManager})
	default:
		object, err = client.Update(ctx, object, metav1.UpdateOptions{FieldManager: fieldManager})
	}
	if apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) || (at != "" && apierrors.IsNotFound(err)) {
		err = ErrConflict
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.unanswered = err != nil && !errors.Is(err, ErrConflict)
	if err != nil {
		return "", &Error{Op: OpWrite, Where: s.String(), Cause: err}
	}
	s.seen = object
	s.announce(object, r)
	return Revision(object.ResourceVersion), nil
}

func (s *ConfigMapStore) announce(object *corev1.ConfigMap, r *checkpoint.Record) {
	if s.announcer != nil {
		for n := max(s.known, r.Trimmed); n < r.EventCount(); n++ {
			s.announcer.add(object, n, r.History[n-r.Trimmed])
		}
	}
	s.known = r.EventCount()
}

func (s *ConfigMapStore) object(r *checkpoint.Record, at Revision) (*corev1.ConfigMap, error) {
	data, err := checkpoint.Encode(r)
	if err != nil {
		return nil, err
	}
	object := &corev1.ConfigMap{}
	s.mu.Lock()
	if s.seen != nil && at != "" {
		object = s.seen.DeepCopy()
	}
	s.mu.Unlock()
	// Without a resourceVersion, an update would be unconditional.
	object.Name = s.objectName()
	object.ResourceVersion = string(at)
	object.ManagedFields = nil
	metav1.SetMetaDataLabel(&object.ObjectMeta, RecordLabel, string(s.name))
	object.Labels[PhaseLabel] = string(r.Phase())
	maps.Copy(object.Labels, s.Labels)

	keys := map[string]string{recordKey: string(data), "phase": string(r.Phase()), "version": "", "target": ""}
	if r.Applied != nil {
		keys["version"] = r.Applied.Version.String()
	}
	if r.Upgrade != nil {
		keys["target"] = r.Upgrade.To.Version.String()
	}
	if object.Data == nil {
		object.Data = map[string]string{}
	}
	maps.Copy(object.Data, keys)
	return object, nil
}

// List implements [Store].
func (s *ConfigMapStore) List(ctx context.Context) ([]Listed, error) {
	return s.list(ctx, s.namespace, "namespace "+s.namespace)
}

func (s *ConfigMapStore) list(ctx context.Context, namespace, where string) ([]Listed, error) {
	list, err := s.client.ConfigMaps(namespace).List(ctx, metav1.ListOptions{LabelSelector: RecordLabel})
	if err != nil {
		return nil, &Error{Op: OpList, Where: "the records in " + where, Cause: err}
	}
	var all []Listed
	for i := range list.Items {
		// A copy kept under another name is a backup, not a component.
		item := &list.Items[i]
		name, ok := strings.CutPrefix(item.Name, namePrefix)
		if ok && name == item.Labels[RecordLabel] && !madeAhead(item) {
			entry := Listed{Name: steps.Component(name), Namespace: item.Namespace}
			entry.Snapshot, entry.Err = s.Beside(item.Namespace, entry.Name).snapshot(entry.Name, item)
			all = append(all, entry)
		}
	}
	return all, nil
}
