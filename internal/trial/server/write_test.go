package server

import (
	"net/http/httptest"
	"strings"
	"testing"
)

func TestWhichRequestsAreWrites(t *testing.T) {
	const shop = "/api/v1/namespaces/shop"
	for _, c := range []struct{ method, path, body, want string }{
		{"POST", shop + "/configmaps", `{"metadata":{"name":"a"}}`, "create configmaps shop/a"},
		{"POST", shop + "/pods", `{"metadata":{"generateName":"a-"}}`, "create pods shop/a-*"},
		{"PATCH", "/apis/apps/v1/namespaces/shop/deployments/web/scale", "", "patch deployments/scale shop/web"},
		{"PUT", shop + "/finalize", "", "replace namespaces/finalize shop"},
		{"DELETE", shop, "", "delete namespaces shop"},
		{"DELETE", shop + "/pods", "", "delete pods shop/*"},
		{"GET", shop + "/pods", "", ""},
		{"PUT", shop + "/pods/a?dryRun=All", "", ""},
		{"DELETE", shop + "/pods/a", `{"dryRun":["All"]}`, ""},
		{"POST", shop + "/events", "", ""},
		{"POST", shop + "/pods/a/exec", "", ""},
		{"POST", "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews", "", ""},
	} {
		write, err := writeOf(httptest.NewRequest(c.method, c.path, strings.NewReader(c.body)))
		got := ""
		if write != nil {
			got = write.String()
		}
		if err != nil || got != c.want {
			t.Errorf("%s %s is %q, %v; want %q", c.method, c.path, got, err, c.want)
		}
	}
}
