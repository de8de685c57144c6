package expression_test

import (
	"strings"
	"testing"

	"github.com/step-upgrade/step/internal/steps/document"
	"github.com/step-upgrade/step/internal/steps/expression"
	"github.com/step-upgrade/step/internal/steps/values"
	"github.com/step-upgrade/step/test/harness"
)

func evaluate(text string, all *values.Value) (expression.Answer, error) {
	parsed, err := expression.ParseIf(text)
	if err != nil {
		return expression.Depends, err
	}
	bound, err := parsed.Bind(all)
	if err != nil {
		return expression.Depends, err
	}
	return bound.Evaluate(map[values.Fact]string{values.Release: "v1.1", values.Cluster: "prod"})
}

func TestIf(t *testing.T) {
	root, err := document.ParseOne([]byte(`{mesh: {enabled: true, mode: ambient}, count: 2, tag: 1.10, word: "false", my-zones: [a, b], password: hunter2}`))
	harness.Must(t, err)
	all, err := values.FromYAML(root)
	harness.Must(t, err)
	answers := map[expression.Answer]string{expression.Yes: "yes", expression.No: "no", expression.Depends: "depends"}
	for text, want := range map[string]string{
		`values.mesh.enabled`:                        "yes",
		`has(values.mesh.mode) && has(values.count)`: "yes",
		`values.mesh.mode == "sidecar"`:              "no",
		`values.count > 1.5`:                         "yes",
		`"a" in values["my-zones"]`:                  "yes",
		`values["my-zones"].exists(z, z == "c")`:     "no",
		`has(values.mail) && values.mail.host != ""`: "no",
		`values.?mail.?enabled.orValue(false)`:       "no",
		`upgrade.cluster.startsWith("pro")`:          "yes",
		`upgrade.from == ""`:                         "depends",
		`upgrade.from == "" && !values.mesh.enabled`: "no",
		`values.mesh.enbled`:                         "absent",
		`values.mesh.enabled == "true"`:              "no matching overload",
		`values.tag == "1.10"`:                       "no matching overload",
		`values.word`:                                "gives a string",
		`values.mesh`:                                "not true or false",
		`upgrade.from < "v1.9"`:                      `use the option "from"`,
		`upgrade.form == ""`:                         "an upgrade has upgrade.from",
		`outputs.key == ""`:                          "cannot read outputs",
		`${values.mesh.enabled}`:                     "takes no placeholders",
		`mesh.enabled`:                               "undeclared reference to 'mesh'",
		`values.mesh[values.password]`:               "absent",
		`timestamp(values.password) > timestamp(0)`:  "cannot be evaluated",
	} {
		answer, err := evaluate(text, all)
		got := answers[answer]
		if err != nil {
			got = err.Error()
		}
		if (err != nil && len(want) <= len("yes")) || !strings.Contains(got, want) || strings.Contains(got, "hunter2") {
			t.Errorf("%s gives %q, and should give %q", text, got, want)
		}
	}
}
