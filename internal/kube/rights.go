package kube

import (
	"context"
	"fmt"
	"slices"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

type right struct{ verb, group, resource, namespace, name string }

// MissingRights says which of the verbs the runner may not use on an object, or on all of a namespace's given no name. It is empty if it may use all.
func (c *Client) MissingRights(ctx context.Context, r Resource, namespace, name string, verbs ...string) string {
	if c.may(ctx, right{verb: "*", group: "*", resource: "*"}) {
		return ""
	}
	namespace = r.Scope(namespace)
	verbs = slices.DeleteFunc(slices.Clone(verbs), func(verb string) bool {
		asked := right{verb: verb, group: r.Group, resource: r.Resource, namespace: namespace}
		if c.may(ctx, asked) {
			return true
		}
		// A role may name single objects, and one that exists need not be created.
		asked.name = name
		if c.may(ctx, asked) {
			return true
		}
		if verb != "create" {
			return false
		}
		live, _ := c.Get(ctx, r.Key(namespace, name)) // One that cannot be read may have to be created.
		return live != nil
	})
	switch {
	case len(verbs) == 0:
		return ""
	case namespace == "":
		return fmt.Sprintf("the runner may not %s %s", strings.Join(verbs, " or "), r.GroupResource())
	}
	return fmt.Sprintf("the runner may not %s %s in %s", strings.Join(verbs, " or "), r.GroupResource(), namespace)
}

// may asks the server, once for each right. What it cannot answer is taken as allowed.
func (c *Client) may(ctx context.Context, r right) bool {
	if allowed, known := c.rights[r]; known {
		return allowed
	}
	resource, subresource, _ := strings.Cut(r.resource, "/")
	review := &unstructured.Unstructured{Object: map[string]any{"spec": map[string]any{"resourceAttributes": map[string]any{
		"verb": r.verb, "group": r.group, "resource": resource, "subresource": subresource, "namespace": r.namespace, "name": r.name,
	}}}}
	review.SetGroupVersionKind(authorizationv1.SchemeGroupVersion.WithKind("SelfSubjectAccessReview"))
	answer, err := c.dynamic.Resource(authorizationv1.SchemeGroupVersion.WithResource("selfsubjectaccessreviews")).Create(ctx, review, metav1.CreateOptions{})
	c.rights[r] = err != nil
	if err == nil {
		c.rights[r], _, _ = unstructured.NestedBool(answer.Object, "status", "allowed")
	}
	return c.rights[r]
}
