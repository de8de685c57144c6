package kube_test

import (
	"io"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"

	"github.com/step-upgrade/step/internal/kube"
	"github.com/step-upgrade/step/internal/kube/cluster"
)

// answering is a client whose every request succeeds with that body.
func answering(t *testing.T, body string) *kube.Client {
	client, err := kube.NewClient(&rest.Config{Host: "http://cluster.invalid"}, cluster.RoundTripper(func(*http.Request) (*http.Response, error) {
		return &http.Response{
			StatusCode: http.StatusOK,
			Header:     http.Header{"Content-Type": {"application/json"}},
			Body:       io.NopCloser(strings.NewReader(body)),
		}, nil
	}))
	if err != nil {
		t.Fatal(err)
	}
	return client
}

func TestAnAnswerThatIsNoListIsNotTakenForAnEmptyOne(t *testing.T) {
	for _, body := range []string{
		"",
		"{}",
		"<html>Please log in</html>",
		`{"apiVersion": "v1", "kind": "Status", "status": "Success"}`,
		`{"apiVersion": "v1", "kind": "PodList", "items": "none"}`,
		`{"apiVersion": "v1", "kind": "PodList", "items": [`,
	} {
		if items, err := answering(t, body).List(t.Context(), kube.Pods(), "shop", ""); err == nil {
			t.Errorf("%q gave %v", body, items)
		}
	}
}

func TestListedObjectsHaveTheirKindsAndWholeNumbers(t *testing.T) {
	client := answering(t, `{"apiVersion": "v1", "kind": "PodList", "metadata": {"resourceVersion": "7"}, "items": [{"n": 9007199254740993}]}`)
	got, err := client.ListWith(t.Context(), kube.Pods(), "shop", metav1.ListOptions{})
	want := &kube.Listing{
		Items:           []unstructured.Unstructured{{Object: map[string]any{"apiVersion": "v1", "kind": "Pod", "n": int64(9007199254740993)}}},
		ResourceVersion: "7",
	}
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestAWatchEndsAtWhatIsNoChange(t *testing.T) {
	const changes = `{"type": "ADDED", "object": {"metadata": {"generation": 1}}} {"type": "DELETED", "object": {"metadata": {"generation": 2}}}`
	for _, end := range []string{"", `{"type": "MODIFIED", "object": {"meta`, `{"type": "ERROR", "object": {"kind": "Status"}}` + changes, "{}" + changes} {
		var generations []int64
		err := answering(t, changes+end).Watch(t.Context(), kube.Pods(), "shop", metav1.ListOptions{}, func(_ watch.EventType, u *unstructured.Unstructured) {
			generations = append(generations, u.GetGeneration())
		})
		if err != nil || !slices.Equal(generations, []int64{1, 2}) {
			t.Errorf("with %q at its end: got %v, %v", end, generations, err)
		}
	}
}
