package apiserver_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/step-upgrade/step/test/harness"
)

func TestAPlansChangesAreTyped(t *testing.T) {
	s := shop(manifests(t))
	s.Helm("helm4", "install", "shop", "old")
	applyAs(s, replicated("web", 3)+object("ConfigMap", "gone", "", "")+object("Secret", "db", "", "stringData: {password: old-hunter1}"))
	s.Write("upgrades/v1.1/migrate/10-act.yaml", scale("0")+action("Delete", "objects: [{kind: cm, name: gone}, {kind: cm, selector: a=b}]"))
	s.Write("upgrades/v1.1/apply/20-own.yaml", object("Secret", "db", "", "stringData: {password: new-hunter2}")+object("ConfigMap", "more", "", ""))

	var plan struct {
		Steps []struct {
			ID      string
			Diff    string
			Changes []struct {
				Object       struct{ Kind, Name, Selector string }
				Verb, Reason string
				Diff         string
			}
		}
	}
	printed := s.Step(0, "plan", "--to", "v1.1", "--diff", "-o", "json").Omits("hunter")
	harness.Must(t, json.Unmarshal([]byte(printed.Stdout), &plan))
	var got []string
	for _, step := range plan.Steps {
		for _, c := range step.Changes {
			name := strings.Replace(c.Object.Name+c.Object.Selector, s.Namespace, "NS", 1)
			got = append(got, strings.TrimSpace(fmt.Sprintln(step.ID, c.Object.Kind, name, c.Verb, c.Reason)))
			harness.Contains(t, step.Diff, c.Diff, c.Reason)
		}
	}
	harness.Equal(t, "the changes", strings.Join(got, "\n"), `migrate/10-act.yaml Deployment web scaled from 3 to 0
migrate/10-act.yaml ConfigMap a=b absent
migrate/10-act.yaml ConfigMap gone deleted
apply/10-shop.yaml Helm release shop new-revision revision 2, of the chart shop 2.0.0
apply/10-shop.yaml ConfigMap old deleted
apply/10-shop.yaml CustomResourceDefinition notes.NS.example.com configured
apply/10-shop.yaml ConfigMap app configured
apply/10-shop.yaml ConfigMap new created
apply/10-shop.yaml Note a unchecked `+plan.Steps[1].Changes[5].Reason+`
apply/20-own.yaml Secret db configured
apply/20-own.yaml ConfigMap more created`)
}
