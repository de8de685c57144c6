package kube

import (
	"errors"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/step-upgrade/step/internal/steps"
)

func someKinds() *Kinds {
	k := &Kinds{down: map[string]bool{"metrics.example.com": true}}
	k.add(schema.GroupVersion{Group: "apps", Version: "v1"}, []metav1.APIResource{
		{Name: "deployments", Kind: "Deployment", ShortNames: []string{"deploy"}, Namespaced: true},
		{Name: "deployments/scale", Kind: "Scale"},
	})
	for _, group := range []string{"a.example.com", "b.example.org"} {
		k.add(schema.GroupVersion{Group: group, Version: "v1"}, []metav1.APIResource{{Name: "notes", Kind: "Note"}})
	}
	return k
}

func TestKindsByTheNamesThatPeopleWrite(t *testing.T) {
	for name, want := range map[steps.KindName]string{
		"deploy":                      "Deployment.apps",
		"Deployment":                  "Deployment.apps",
		"deployments.v1.apps":         "Deployment.apps",
		"notes.b.example.org":         "Note.b.example.org",
		"Note":                        "the kind may be Note.a.example.com or Note.b.example.org; give its group",
		"Deploymnt":                   "the cluster serves no kind Deploymnt; did you mean Deployment? If not, give its group",
		"deployments.extensions":      "the cluster serves no kind deployments.extensions; did you mean Deployment.apps?",
		"things.gone.example.net":     ErrNotServed.Error(),
		"samples.metrics.example.com": "cannot tell whether the cluster serves samples.metrics.example.com, as the API metrics.example.com is down",
	} {
		r, err := someKinds().Named(name)
		got := r.GroupKind().String()
		if err != nil {
			got = err.Error()
		}
		if got != want {
			t.Errorf("%s: got %q, want %q", name, got, want)
		}
	}
}

func TestAKindOfAnAPIThatIsDownMayHaveObjects(t *testing.T) {
	if _, err := someKinds().Of(schema.GroupKind{Group: "metrics.example.com", Kind: "Sample"}); err == nil || errors.Is(err, ErrNotServed) {
		t.Errorf("got %v", err)
	}
}

func TestChartsSeeVersionsAndKinds(t *testing.T) {
	want := "a.example.com/v1 a.example.com/v1/Note apps/v1 apps/v1/Deployment apps/v1/Scale b.example.org/v1 b.example.org/v1/Note"
	if got := strings.Join(someKinds().APIVersions(), " "); got != want {
		t.Errorf("got %s", got)
	}
}
