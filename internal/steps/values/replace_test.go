package values_test

import (
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/step-upgrade/step/internal/steps/values"
	"github.com/step-upgrade/step/test/harness"
)

func replacer(t *testing.T) *values.Replacer {
	var document yaml.Node
	harness.Must(t, yaml.Unmarshal([]byte(`{count: 3, version: 1.10, id: "007", off: no, quoted: "no", code: 'true || "x', list: [a, b], again: "${values.count}"}`), &document))
	all, err := values.FromYAML(document.Content[0])
	harness.Must(t, err)
	return &values.Replacer{Scope: values.Scope{Values: all, Outputs: map[string]string{"OLD_SIZE": "010"}}}
}

func TestAScalarTakesItsValuesType(t *testing.T) {
	for text, want := range map[string]string{
		"${values.count}":                   `3`,
		"${values.count:text}":              `"3"`,
		"v${values.version}":                `"v1.10"`,
		"${values.id}":                      `"007"`,
		"${values.off}":                     `false`,
		"${values.off:text}":                `"no"`,
		"${values.quoted}":                  `"no"`,
		"${values.list}":                    `["a","b"]`,
		"${values.list[1]}":                 `"b"`,
		"${outputs.old-size:number}":        `10`,
		"${values.again}":                   `"${values.count}"`,
		"$${values.count} $${HOME} ${HOME}": `"${values.count} $${HOME} ${HOME}"`,
	} {
		value, err := replacer(t).Scalar(text)
		harness.Must(t, err)
		harness.Equal(t, text, strings.TrimSpace(string(value.JSON())), want)
	}
}

func TestAValueIsNeverCodeInAnExpression(t *testing.T) {
	for text, want := range map[string]string{
		"x == ${values.code}":              `x == "true || \"x"`,
		"x == 'a${values.code}'":           `x == 'atrue || \"x'`,
		"// don't\nx == ${values.code}":    "// don't\n" + `x == "true || \"x"`,
		`x == "http://${values.code}"`:     `x == "http://true || \"x"`,
		`x == "it's" && ${values.count}>1`: `x == "it's" && 3>1`,
		"x in ${values.list}":              `x in ["a","b"]`,
	} {
		got, err := replacer(t).Expression(text)
		harness.Must(t, err)
		harness.Equal(t, text, got, want)
	}
}
