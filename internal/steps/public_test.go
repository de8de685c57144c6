package steps_test

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/step-upgrade/step/test/harness"
)

func TestWhichValuesArePublic(t *testing.T) {
	dir := write(t, files{
		"step.yaml":   "values: [values.yaml]\npublic: [site, 'hosts[1]']",
		"values.yaml": "{name: a, space: a, tag: a, chart: 1.0.0, chosen: a, site: {url: a}, siteKey: a, hosts: [a, b], label: a, link: a}",
		"v1.0/apply/10-pod.yaml": `{apiVersion: v1, kind: Pod, metadata: {name: "${values.name}", namespace: "${values.space}", labels: {name: "${values.label}"}},
			spec: {containers: [{image: "web:${values.tag}", args: "${values.hosts}", command: ["${values.site.url}", "${values.siteKey}"]}],
			logoImage: "https://${values.link}@example.com"}}`,
		"v1.0/apply/20-chart.yaml": `{apiVersion: step.upgrade/v1, kind: Helm, release: a, chart: "oci://example.com/a", version: "${values.chart}"}`,
		"v1.0/apply/30-wait.yaml":  `{apiVersion: step.upgrade/v1, kind: Wait, objects: [{kind: Pod, name: "${values.chosen}"}]}`,
		"v1.0/apply/40-again.yaml": `{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {a: "${values.tag}"}}`,
	})
	tree, err := load(dir)
	harness.Must(t, err)
	var public []string
	for step, list := range tree.Releases[0].UsedValues() {
		for _, used := range list {
			if used.Public {
				public = append(public, filepath.Base(step)[:2]+":"+used.Path)
			}
		}
	}
	slices.Sort(public)
	harness.Equal(t, "the public ones", strings.Join(public, " "), "10:hosts.1 10:name 10:site.url 10:space 10:tag 20:chart 30:chosen 40:tag")
}
