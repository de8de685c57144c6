package kube

import (
	"context"
	"errors"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// This file tells an object that does not exist from a 404 with another cause.

// MeansAbsent reports whether a request about an object has failed because there is none: the API server has said so
// about that very object, or no longer serves its kind. A proxy's 404, or one about a namespace, shows neither.
func (c *Client) MeansAbsent(ctx context.Context, key Key, err error) bool {
	if !apierrors.IsNotFound(err) {
		return false
	}
	if missing := MissingObject(err); missing != nil {
		return missing.Name == key.Name && (missing.Kind != "namespaces" || key.Resource.Kind == "Namespace")
	}
	if BuiltInGroup(key.Resource.Group) {
		return false
	}
	kinds, err := c.kindsSince(ctx, time.Now())
	if err != nil {
		return false // The caller reports the 404.
	}
	_, err = kinds.Of(key.Resource.GroupKind())
	return errors.Is(err, ErrNotServed)
}

// MissingObject is the object that the API server itself says does not exist, or nil for any other error.
func MissingObject(err error) *metav1.StatusDetails {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok || !apierrors.IsNotFound(err) || apierrors.IsUnexpectedServerError(err) {
		return nil
	}
	if details := status.ErrStatus.Details; details != nil && details.Name != "" {
		return details
	}
	return nil
}
