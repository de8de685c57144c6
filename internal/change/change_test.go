package change_test

import (
	"encoding/json"
	"errors"
	"testing"

	"github.com/step-upgrade/step/internal/change"
)

func TestAChangeAsText(t *testing.T) {
	web := change.Object{Kind: "Deployment", Namespace: "shop", Name: "web"}
	for want, c := range map[string]change.Change{
		"Deployment shop/web: created":                           {Object: web, Verb: change.Created},
		"Deployment shop/web: new version":                       {Object: web, Verb: change.NewVersion},
		"Deployment shop/web: kept, as it is annotated":          {Object: web, Verb: change.Kept, Reason: "it is annotated"},
		"Deployment shop/web: scaled from 3 to 0":                {Object: web, Verb: change.Scaled, Reason: "from 3 to 0"},
		"Deployment shop/web: stays at 0":                        {Object: web, Verb: change.Unchanged, Reason: "stays at 0"},
		"Deployment shop/web: adopted from helm and kubectl":     {Object: web, Verb: change.Unchanged, AdoptedFrom: []string{"helm", "kubectl"}},
		"Deployment shop/web: configured, and adopted from helm": {Object: web, Verb: change.Configured, AdoptedFrom: []string{"helm"}},
		"Deployment shop/web: would fail: denied":                change.Failing(web, errors.New("denied")),
		"cannot be checked yet: no such kind":                    change.NotYetKnown(change.Object{}, errors.New("no such kind")),
		"Namespace shop: deleted, and what belongs to it stays":  {Object: change.Object{Kind: "Namespace", Name: "shop"}, Verb: change.Orphaned},
		"ConfigMap with app=old in shop: already absent": {
			Object: change.Object{Kind: "ConfigMap", Namespace: "shop", Selector: "app=old"},
			Verb:   change.Absent,
		},
	} {
		if got := c.String(); got != want || c.IsNone() {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

// Before and After are not masked.
func TestTheFormsOfAnObjectStayOutOfJSON(t *testing.T) {
	form := map[string]any{"data": "hunter2"}
	got, err := json.Marshal(change.Change{Object: change.Object{Kind: "Secret", Name: "db"}, Verb: change.Configured, Before: form, After: form})
	if want := `{"object":{"kind":"Secret","name":"db"},"verb":"configured"}`; err != nil || string(got) != want {
		t.Errorf("got %s and %v, want %s", got, err, want)
	}
}
