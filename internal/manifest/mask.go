package manifest

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/step-upgrade/step/internal/steps"
)

const (
	masked = "***"
	// shortestSecret keeps values such as "1" from garbling every message.
	shortestSecret = 4
)

// mask hides the values of a release's Secrets, and of the live ones behind outcomes, in the forms in
// which a server or a webhook may repeat them.
func (l *Library) mask(release *steps.Release, outcomes []*Outcome) *strings.Replacer {
	var live []*unstructured.Unstructured
	for _, o := range outcomes {
		live = append(live, o.before, o.after)
	}
	for _, step := range release.Steps {
		for _, o := range l.parsed[keyOf(step)] {
			live = append(live, o.Unstructured)
		}
	}
	var values []string
	for _, u := range live {
		for _, encoded := range secretData(u) {
			plain, _ := base64.StdEncoding.DecodeString(encoded)
			asGo := strconv.Quote(string(plain))
			asJSON, _ := json.Marshal(string(plain))
			values = append(values, encoded, string(plain), strings.TrimSpace(string(plain)), asGo[1:len(asGo)-1], string(asJSON[1:len(asJSON)-1]))
		}
	}
	// Longest first, as one value may begin with another.
	slices.SortFunc(values, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
	var pairs []string
	for _, value := range values {
		if len(value) >= shortestSecret {
			pairs = append(pairs, value, masked)
		}
	}
	return strings.NewReplacer(pairs...)
}

// learnSecret reads the live Secret behind a failure, whose message may repeat values that the manifest no longer has.
func (o *Outcome) learnSecret(ctx context.Context) {
	if o.err != nil && o.before == nil && o.api != nil && kindOf(o.object.Unstructured) == kindSecret {
		o.before, _ = get(ctx, o.api, o.Ref.Name)
	}
}

func secretData(u *unstructured.Unstructured) map[string]string {
	if u == nil || kindOf(u) != kindSecret {
		return nil
	}
	data, _, _ := unstructured.NestedStringMap(u.Object, "data")
	return data
}
