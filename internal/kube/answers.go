package kube

import (
	"cmp"
	"errors"
	"io"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
	kjson "sigs.k8s.io/json"
)

// This file decodes each answer once. The dynamic client does so four times or more, which is half of the work on large objects.

// fields is a decoded JSON object, as apimachinery has it.
type fields = map[string]any

var errNoObject = errors.New("the answer is no object")

// decodeAnswer refuses an answer without a kind, as a proxy may give. kind is called once the answer has been decoded.
func decodeAnswer[T fields | listPage](result rest.Result, into *T, kind func() string) error {
	if err := result.Error(); err != nil {
		return err
	}
	body, _ := result.Raw() // Its error is the one above.
	if err := kjson.UnmarshalCaseSensitivePreserveInts(body, into); err != nil || kind() == "" || kind() == "Status" {
		return cmp.Or(result.Into(&unstructured.Unstructured{}), err, errNoObject) // The client's own decoding words what is wrong.
	}
	return nil
}

func objectFrom(result rest.Result) (*unstructured.Unstructured, error) {
	u := &unstructured.Unstructured{}
	if err := decodeAnswer(result, &u.Object, u.GetKind); err != nil {
		return nil, err
	}
	return u, nil
}

type listPage struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata"`
	Items           []fields `json:"items"`
}

func pageFrom(result rest.Result) (*listPage, error) {
	page := &listPage{}
	return page, decodeAnswer(result, page, func() string { return page.Kind })
}

// objects gives each item its kind, which the lists of built-in kinds leave out.
func (p *listPage) objects() []unstructured.Unstructured {
	objects := make([]unstructured.Unstructured, len(p.Items))
	for i, item := range p.Items {
		u := &objects[i]
		u.Object = item
		if u.GetKind() == "" {
			u.SetKind(strings.TrimSuffix(p.Kind, "List"))
			u.SetAPIVersion(p.APIVersion)
		}
	}
	return objects
}

// eachEvent reads the stream of a watch, up to the first thing in it that is no change of an object.
func eachEvent(stream io.Reader, take func(watch.EventType, *unstructured.Unstructured)) {
	decoder := kjson.NewDecoderCaseSensitivePreserveInts(stream)
	for {
		var event struct {
			Type   watch.EventType `json:"type"`
			Object fields          `json:"object"`
		}
		if decoder.Decode(&event) != nil || !slices.Contains([]watch.EventType{watch.Added, watch.Modified, watch.Deleted}, event.Type) {
			return
		}
		take(event.Type, &unstructured.Unstructured{Object: event.Object})
	}
}
