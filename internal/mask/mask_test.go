package mask_test

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/step-upgrade/step/internal/mask"
)

func secret(value string) *unstructured.Unstructured {
	data := map[string]any{"key": base64.StdEncoding.EncodeToString([]byte(value))}
	return &unstructured.Unstructured{Object: map[string]any{"apiVersion": "v1", "kind": "Secret", "data": data}}
}

func TestASecretInAMessage(t *testing.T) {
	for _, c := range []struct{ value, text, want string }{
		{"hunter-2", "denied: hunter-2!", "denied: ***!"},
		{"hunter-2", "denied: aHVudGVyLTI=", "denied: ***"},
		{`a"b<c>`, `denied: "a\"b<c>" and "a\"b\u003cc\u003e"`, `denied: "***" and "***"`},
		{"admin", "admin may not use cluster-admin", "*** may not use cluster-admin"},
		{"1", "1 object failed", "1 object failed"},
	} {
		m := mask.New()
		m.Learn(secret(c.value))
		if got := m.Message(c.text); got != c.want {
			t.Errorf("with %q: got %q, want %q", c.value, got, c.want)
		}
	}
}

func TestAMaskedErrorKeepsItsCause(t *testing.T) {
	m := mask.New()
	m.Learn(secret("hunter-2"))
	err := m.Error(fmt.Errorf("hunter-2: %w", context.Canceled))
	if err.Error() != "***: context canceled" || !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestADiffShowsOnlyThatASecretHasChanged(t *testing.T) {
	got := mask.New().Diff(secret("hunter-1").Object, secret("hunter-2").Object)
	if !strings.Contains(got, "-  key: '*** (before)'\n+  key: '*** (after)'\n") {
		t.Errorf("got %s", got)
	}
}
