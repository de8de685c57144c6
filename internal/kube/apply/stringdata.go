package apply

import (
	"context"
	"encoding/base64"
	"unicode/utf8"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/step-upgrade/step/internal/kube"
	"github.com/step-upgrade/step/internal/kube/object"
)

// withLeftStrings adds the live values of the keys that have left a chart's stringData. Such a key stays by itself,
// unless the chart's manager owns it under data, as it does after an adoption or an apply that had folded stringData.
// Sent once more as a string, it has no such owner.
func (p *Pass) withLeftStrings(ctx context.Context, out *Outcome, want *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	if out.Object.Kind() != object.Secret {
		return want, nil
	}
	sent := out.Object.AsSent(want)
	var left []string
	for _, form := range p.earlier[out.Object.ID()] {
		for _, key := range form.StringKeys() {
			if _, wanted, _ := unstructured.NestedFieldNoCopy(want.Object, "data", key); !wanted {
				left = append(left, key)
			}
		}
	}
	if len(left) == 0 {
		return sent, nil
	}
	live, err := p.Get(ctx, out.Key)
	if err != nil || live == nil {
		return sent, err
	}
	if sent.Object["stringData"] == nil {
		sent.Object["stringData"] = fields{} // It may have been written as null.
	}
	for _, key := range left {
		value, err := base64.StdEncoding.DecodeString(kube.Text(live.Object, "data", key))
		if err == nil && len(value) > 0 && utf8.Valid(value) {
			err = unstructured.SetNestedField(sent.Object, string(value), "stringData", key)
		}
		if err != nil {
			return nil, err
		}
	}
	return sent, nil
}
