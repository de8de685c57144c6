package plan

import (
	"slices"
	"testing"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/steps"
)

func TestEarlierValuesAreOfferedFirstIfOnlyValuesDiffer(t *testing.T) {
	value := change{id: "apply/1.sh", kind: edited, what: aValue}
	for name, c := range map[string]struct {
		files   int
		tried   []string
		changes []change
		want    string
	}{
		"only values":     {files: 1, changes: []change{value}, want: SomeValues},
		"a step too":      {files: 1, changes: []change{value, {id: "apply/2.sh", kind: edited}}, want: SomeTree},
		"none were given": {changes: []change{value}, want: SomeTree},
		"they were tried": {files: 1, tried: []string{"old.yaml"}, changes: []change{value}, want: SomeTree},
	} {
		w := &WayBack{
			Earlier: &checkpoint.Applied{Given: steps.GivenValues{Files: c.files}},
			record:  checkpoint.New("app"),
			request: Request{Verb: Rollback, PreviousValues: c.tried},
		}
		if args := w.otherTree("", c.changes).Offers[0].Commands[0].Args(); !slices.Contains(args, c.want) {
			t.Errorf("%s: %v lacks %s", name, args, c.want)
		}
	}
}
