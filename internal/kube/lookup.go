package kube

import (
	"context"
	"errors"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/step-upgrade/step/internal/checkpoint/store"
)

// This file finds out which of many objects exist.

// Metadata is an object without its content.
type Metadata = metav1.PartialObjectMetadata

// Live is one object that was found in the cluster.
type Live struct {
	Resource Resource
	*Metadata
}

// LiveOf is the metadata of an object that has been read whole.
func LiveOf(r Resource, o metav1.Object) Live {
	return Live{Resource: r, Metadata: meta.AsPartialObjectMetadata(o)}
}

// Key is its address.
func (l Live) Key() Key { return l.Resource.Key(l.Namespace, l.Name) }

// Ref names it.
func (l Live) Ref() Ref { return l.Key().Ref() }

// IsBookkeeping reports the ConfigMap of any component's record or inventory.
func (l Live) IsBookkeeping() bool {
	labelled := l.Labels[store.RecordLabel] != "" || l.Labels[InventoryLabel] != ""
	return labelled && l.Resource.Kind == "ConfigMap" && strings.HasPrefix(l.Name, "step-")
}

// Answer is what a read has found out about one object. With neither field set, it is absent.
type Answer[T any] struct {
	Live *T
	Err  error
}

// Found is an answer with the object's metadata.
type Found = Answer[Live]

// Fetched is an answer with the whole object.
type Fetched = Answer[unstructured.Unstructured]

// Existing lists the objects that were found, unless one could not be read.
func Existing(found []Found) ([]Live, error) {
	var objects []Live
	for _, f := range found {
		if f.Err != nil {
			return nil, f.Err
		}
		if f.Live != nil {
			objects = append(objects, *f.Live)
		}
	}
	return objects, nil
}

// ManyObjects is the number of objects from which one list is cheaper than a request for each.
const ManyObjects = 20

// LookUp reads the metadata of objects, with one list for many of a kind and namespace. Its answers are in the order of the keys.
func (c *Client) LookUp(ctx context.Context, keys ...Key) []Found {
	return batchReader[Live]{client: c, list: c.ListMetadata, get: c.getMetadata, nameOf: (*Live).GetName}.read(ctx, keys)
}

// GetAll is [Client.LookUp] for whole objects.
func (c *Client) GetAll(ctx context.Context, keys []Key) []Fetched {
	return batchReader[unstructured.Unstructured]{client: c, list: c.List, get: c.Get, nameOf: (*unstructured.Unstructured).GetName}.read(ctx, keys)
}

// batchReader reads objects, whole or as their metadata.
type batchReader[T any] struct {
	client *Client
	list   func(ctx context.Context, r Resource, namespace, selector string) ([]T, error)
	get    func(ctx context.Context, key Key) (*T, error)
	nameOf func(*T) string
}

// read makes one list for many keys of a kind and namespace. It gets each of the others, and those that it may not list.
func (r batchReader[T]) read(ctx context.Context, keys []Key) []Answer[T] {
	batches := map[Key][]int{} // by their keys without a name
	for i, key := range keys {
		key.Name = ""
		batches[key] = append(batches[key], i)
	}
	answers := make([]Answer[T], len(keys))
	var single []int
	for batch, members := range batches {
		if len(members) < ManyObjects {
			single = append(single, members...)
			continue
		}
		byName, err := r.listByName(ctx, batch)
		if apierrors.IsForbidden(err) {
			single = append(single, members...)
			continue
		}
		for _, i := range members {
			answers[i] = Answer[T]{Live: byName[keys[i].Name], Err: err}
		}
	}
	Parallel(len(single), func(n int) {
		i := single[n]
		answers[i].Live, answers[i].Err = r.get(ctx, keys[i])
	})
	return answers
}

func (r batchReader[T]) listByName(ctx context.Context, batch Key) (map[string]*T, error) {
	items, err := r.list(ctx, batch.Resource, batch.Namespace, "")
	byName := make(map[string]*T, len(items))
	for i := range items {
		byName[r.nameOf(&items[i])] = &items[i]
	}
	if r.client.MeansAbsent(ctx, batch, err) {
		return byName, nil
	}
	return byName, err
}

// getMetadata returns nil for an object that is absent.
func (c *Client) getMetadata(ctx context.Context, key Key) (*Live, error) {
	metadata, err := Read(ctx, func(ctx context.Context) (*Metadata, error) {
		return c.metadataOf(key.Resource, key.Namespace).Get(ctx, key.Name, metav1.GetOptions{})
	})
	switch {
	case c.MeansAbsent(ctx, key, err):
		return nil, nil
	case err != nil:
		return nil, err
	}
	return &Live{Resource: key.Resource, Metadata: metadata}, nil
}

// ID names an object in whichever version its kind is served. The namespace of a kind that has none is ignored.
type ID struct {
	Kind            schema.GroupKind
	Namespace, Name string
}

// Find is [Client.LookUp] for objects whose kinds may not be served. Of such a kind, there are none.
func (c *Client) Find(ctx context.Context, kinds *Kinds, ids []ID) []Found {
	found := make([]Found, len(ids))
	var keys []Key
	var places []int
	for i, id := range ids {
		r, err := kinds.Of(id.Kind)
		if err == nil {
			keys = append(keys, r.Key(id.Namespace, id.Name))
			places = append(places, i)
		} else if !errors.Is(err, ErrNotServed) {
			found[i].Err = fmt.Errorf("%s: %w", id.Kind, err)
		}
	}
	for n, answer := range c.LookUp(ctx, keys...) {
		found[places[n]] = answer
	}
	return found
}
