package server

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	kjson "k8s.io/apimachinery/pkg/util/json"
)

// This file talks to etcd itself. It uses the JSON gateway, as etcd's own client would add 4 MB to the binary, and slow the start of every command.

// The limits on one transaction.
const (
	maxOperations = 4096
	maxBatchBytes = 4 << 20
)

// key is where etcd has an object, such as /registry/configmaps/shop/settings.
type key string

// entry is one state of an object. It never changes.
type entry struct {
	key               key
	value             []byte
	created, modified int64 // revisions of etcd
	head              func() *metav1.PartialObjectMetadata
	versions          func() []definedVersion // of a CRD
}

// definedVersion is one of a CRD's versions. The API server stores CRDs as v1beta1, which has what all versions share apart from them.
type definedVersion struct {
	Name         string
	Served       bool
	Subresources *subresources
}

type subresources struct {
	Status *struct{}
	Scale  *struct{ SpecReplicasPath, StatusReplicasPath string }
}

func newEntry(p pair) *entry {
	e := &entry{key: key(p.Key), value: p.Value, created: p.Created, modified: p.Modified}
	e.head = sync.OnceValue(func() *metav1.PartialObjectMetadata {
		head := new(metav1.PartialObjectMetadata)
		_ = json.Unmarshal(p.Value, head) // What is no object has no kind.
		head.ManagedFields = nil
		return head
	})
	e.versions = sync.OnceValue(func() []definedVersion {
		var definition struct {
			Spec struct {
				Versions     []definedVersion
				Subresources *subresources
			}
		}
		_ = json.Unmarshal(p.Value, &definition)
		for i, v := range definition.Spec.Versions {
			definition.Spec.Versions[i].Subresources = cmp.Or(v.Subresources, definition.Spec.Subresources, &subresources{})
		}
		return definition.Spec.Versions
	})
	return e
}

func (e *entry) kind() string { return e.head().GroupVersionKind().GroupKind().String() }

// object is a copy that the caller may change.
func (e *entry) object() *unstructured.Unstructured {
	u := &unstructured.Unstructured{}
	_ = kjson.Unmarshal(e.value, &u.Object)
	return u
}

// The gateway's messages.
type (
	pair struct {
		Key      []byte `json:"key"`
		Value    []byte `json:"value,omitempty"`
		Created  int64  `json:"create_revision,string,omitempty"`
		Modified int64  `json:"mod_revision,string,omitempty"`
	}
	operation struct {
		Put    *pair `json:"request_put,omitempty"`
		Delete *pair `json:"request_delete_range,omitempty"`
	}
	condition struct {
		Target string `json:"target"`
		pair
	}
	transaction struct {
		If   []condition `json:"compare,omitempty"`
		Then []operation `json:"success,omitempty"`
	}
	reply struct {
		Header struct {
			Revision int64 `json:"revision,string"`
		}
		Canceled bool
		Events   []struct {
			Type string
			KV   pair
		}
	}
)

func putting(k key, value []byte) operation {
	return operation{Put: &pair{Key: []byte(k), Value: value}}
}
func deleting(k key) operation { return operation{Delete: &pair{Key: []byte(k)}} }

// store has a copy of all that is in etcd, which a watch keeps current.
type store struct {
	url    string
	client *http.Client

	mu       sync.Mutex
	entries  map[key]*entry
	news     news
	revision int64
	advanced chan struct{} // closed and replaced when revision or err changes
	err      error
}

// news is what has happened since it was last taken.
type news struct {
	written []key
	deleted []*entry
}

func newStore(url string, id identity) *store {
	return &store{
		url:      url,
		client:   &http.Client{Transport: &http.Transport{TLSClientConfig: id.tls}},
		entries:  map[key]*entry{},
		revision: 1,
		advanced: make(chan struct{}),
	}
}

func (s *store) post(ctx context.Context, path string, body []byte) (io.ReadCloser, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, s.url+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	answer, err := s.client.Do(request)
	if err != nil {
		return nil, fmt.Errorf("etcd: %w", err)
	}
	if answer.StatusCode != http.StatusOK {
		defer answer.Body.Close()
		text, _ := io.ReadAll(io.LimitReader(answer.Body, 500))
		return nil, fmt.Errorf("etcd: %s: %s", answer.Status, text)
	}
	return answer.Body, nil
}

// connect starts the watch, from etcd's first revision. It lasts until etcd ends.
func (s *store) connect(ctx context.Context) error {
	if err := s.commit(ctx, transaction{}); err != nil {
		return err
	}
	// From the key of one zero byte on, without an end.
	stream, err := s.post(context.WithoutCancel(ctx), "/v3/watch", []byte(`{"create_request": {"key": "AA==", "range_end": "AA==", "start_revision": "1"}}`))
	if err != nil {
		return err
	}
	go func() {
		defer stream.Close()
		decoder := json.NewDecoder(stream)
		for {
			var message struct{ Result *reply }
			err := decoder.Decode(&message)
			if err == nil && (message.Result == nil || message.Result.Canceled) {
				err = errors.New("it was cancelled")
			}
			s.take(message.Result, err)
			if err != nil {
				return
			}
		}
	}()
	return nil
}

func (s *store) take(r *reply, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	close(s.advanced)
	s.advanced = make(chan struct{})
	if err != nil {
		s.err = fmt.Errorf("the watch on etcd has ended: %w", err)
		return
	}
	for _, event := range r.Events {
		k := key(event.KV.Key)
		s.revision = event.KV.Modified
		if event.Type != "DELETE" {
			s.entries[k] = newEntry(event.KV)
			s.news.written = append(s.news.written, k)
		} else if last := s.entries[k]; last != nil {
			s.news.deleted = append(s.news.deleted, last)
			delete(s.entries, k)
		}
	}
}

// commit returns once the copy has the transaction, and all that came before it. An empty one only waits for that.
func (s *store) commit(ctx context.Context, t transaction) error {
	body, _ := json.Marshal(t)
	stream, err := s.post(ctx, "/v3/kv/txn", body)
	if err != nil {
		return err
	}
	defer stream.Close()
	var r reply
	text, err := io.ReadAll(stream)
	if err := errors.Join(err, json.Unmarshal(text, &r)); err != nil {
		return fmt.Errorf("etcd: %w", err)
	}
	for {
		s.mu.Lock()
		revision := s.revision
		advanced := s.advanced
		err := s.err
		s.mu.Unlock()
		if revision >= r.Header.Revision || err != nil {
			return err
		}
		select {
		case <-advanced:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// commitAll makes as few transactions as the limits allow, in order.
func (s *store) commitAll(ctx context.Context, operations []operation) error {
	var batch transaction
	size := 0
	for _, o := range operations {
		if o.Put != nil {
			size += len(o.Put.Value)
		}
		batch.Then = append(batch.Then, o)
		if size > maxBatchBytes || len(batch.Then) == maxOperations {
			if err := s.commit(ctx, batch); err != nil {
				return err
			}
			batch = transaction{}
			size = 0
		}
	}
	return s.commit(ctx, batch)
}

// replace writes an object, unless someone else has done so since. That write is then news.
func (s *store) replace(ctx context.Context, old *entry, object *unstructured.Unstructured) error {
	value, err := json.Marshal(object.Object)
	if err != nil {
		return err
	}
	return s.commit(ctx, transaction{
		If:   []condition{{"MOD", pair{Key: []byte(old.key), Modified: old.modified}}},
		Then: []operation{putting(old.key, value)},
	})
}

func (s *store) takeNews() (n news) {
	s.mu.Lock()
	defer s.mu.Unlock()
	n = s.news
	s.news = news{}
	return n
}

func (s *store) get(k key) *entry {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.entries[k]
}

func (s *store) all() map[key]*entry {
	s.mu.Lock()
	defer s.mu.Unlock()
	return maps.Clone(s.entries)
}
