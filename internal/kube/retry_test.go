package kube_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"testing"
	"testing/synctest"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/step-upgrade/step/internal/kube"
)

func TestOnConflict(t *testing.T) {
	resource := schema.GroupResource{Resource: "configmaps"}
	stale := apierrors.NewConflict(resource, "a", errors.New("it has changed"))
	owned := apierrors.NewApplyConflict([]metav1.StatusCause{{Type: metav1.CauseTypeFieldManagerConflict}}, "it is owned")
	for name, answers := range map[string][]error{
		"a write in between":      {stale, fmt.Errorf("wrapped: %w", stale), nil},
		"another's create":        {apierrors.NewAlreadyExists(resource, "a"), nil},
		"another manager's field": {owned},
		"a signal":                {context.Canceled},
		"a timeout after a retry": {stale, context.DeadlineExceeded},
	} {
		tries := 0
		err := kube.OnConflict(func() error {
			tries++
			return answers[tries-1]
		})
		if tries != len(answers) || !errors.Is(err, answers[len(answers)-1]) {
			t.Errorf("%s: got %v after %d tries", name, err, tries)
		}
	}
}

func TestOnConflictHasAnEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		err := kube.OnConflict(func() error { return apierrors.NewConflict(schema.GroupResource{}, "a", errors.New("it has changed")) })
		if !apierrors.IsConflict(err) {
			t.Errorf("got %v", err)
		}
	})
}

func TestOnlyTheServersWordOnThatObjectMeansAbsent(t *testing.T) {
	key := kube.ConfigMaps().Key("shop", "shop")
	for name, c := range map[string]struct {
		err  error
		want bool
	}{
		"the object":    {apierrors.NewNotFound(key.Resource.GroupResource(), "shop"), true},
		"its namespace": {apierrors.NewNotFound(kube.Namespaces().GroupResource(), "shop"), false},
		"another":       {apierrors.NewNotFound(key.Resource.GroupResource(), "other"), false},
		"a proxy's 404": {
			apierrors.NewGenericServerResponse(http.StatusNotFound, "get", key.Resource.GroupResource(), "shop", "no route", 0, true),
			false,
		},
		"no error": {nil, false},
	} {
		if got := new(kube.Client).MeansAbsent(t.Context(), key, c.err); got != c.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}
