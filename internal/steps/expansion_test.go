package steps_test

import (
	"fmt"
	"maps"
	"strings"
	"testing"

	"github.com/step-upgrade/step/test/harness"
)

func TestValuesThatExpandTooFarAreRefused(t *testing.T) {
	const (
		step  = "v1.0/apply/10-a.yaml"
		limit = "the limit of 64 MiB or 500,000 values"
	)
	large := "a: " + strings.Repeat("x", 1<<20)
	configMap := func(data string) string {
		return "---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {" + data + "}}\n"
	}
	uses := func(n int) string { return strings.Repeat(configMap(`k: "-${values.a}"`), n) }
	aliased := "l0: &l0 [a, a, a, a, a, a, a, a]\n"
	for i := range 5 {
		aliased += fmt.Sprintf("l%d: &l%[1]d [%s]\n", i+1, strings.Repeat(fmt.Sprintf("*l%d, ", i), 8))
	}
	for name, c := range map[string]struct {
		tree files
		says string // empty if it is fine
	}{
		"just within":     {files{step: uses(63)}, ""},
		"many objects":    {files{step: uses(5000)}, "10-a.yaml:128: here the values that the release's steps take in pass " + limit},
		"many steps":      {files{step: uses(40), "v1.0/apply/20-b.yaml": uses(40)}, limit},
		"one text":        {files{step: configMap(`k: "` + strings.Repeat("${values.a}", 5000) + `"`)}, limit},
		"aliases":         {files{step: configMap(`k: &k "${values.a}", l: [` + strings.Repeat("*k, ", 5000) + "]")}, limit},
		"a chart's":       {files{step: `{apiVersion: step.upgrade/v1, kind: Helm, release: a, chart: a, values: {l: [` + strings.Repeat(`"-${values.a}", `, 5000) + "]}}"}, limit},
		"a script's":      {files{"v1.0/apply/10-a.sh": "# step: values" + strings.Repeat(" a", 100)}, limit},
		"an expression":   {files{step: `{apiVersion: step.upgrade/v1, kind: Wait, objects: [{kind: Pod, name: a}], until: "object.a == ${values.a}"}`}, "the limit of 1 MiB"},
		"many files":      {files{step: uses(1), "more.yaml": aliased, "v1.0/release.yaml": "values: [../more.yaml, ../more.yaml]"}, "the release's values pass " + limit},
		"a crowded file":  {files{step: uses(1), "values.yaml": "a: [" + strings.Repeat("1,", 1<<20) + "]"}, "the limit of 500,000 lines"},
		"only plain text": {files{step: uses(5000), "step.yaml": ""}, ""},
	} {
		t.Run(name, func(t *testing.T) {
			tree := files{"step.yaml": "values: [values.yaml]", "values.yaml": large}
			maps.Copy(tree, c.tree)
			_, err := load(write(t, tree))
			if c.says == "" {
				harness.Must(t, err)
				return
			}
			harness.Contains(t, fmt.Sprint(err), c.says)
			harness.Equal(t, "the lines of the error", 1+strings.Count(err.Error(), "\n"), 1)
		})
	}
}
