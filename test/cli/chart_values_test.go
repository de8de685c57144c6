package cli_test

import (
	"encoding/hex"
	"strings"
	"testing"

	"github.com/step-upgrade/step/test/harness"
)

// A YAML reader that works by lines loses a last one of 4096 bytes, and none takes the control characters that JSON may hold.
func TestEveryValueReachesTheChart(t *testing.T) {
	fill := func(around string, length int) string { return strings.Repeat("x", length-len(around)) }
	for name, c := range map[string]struct{ inStep, inFile, want string }{
		"JSON of 4096 bytes":        {inStep: fill(`{"text":""}`, 4096), want: fill(`{"text":""}`, 4096)},
		"JSON of 8192 bytes":        {inStep: fill(`{"text":""}`, 8192), want: fill(`{"text":""}`, 8192)},
		"DEL":                       {inStep: `"a\x7fb"`, want: "a\x7fb"},
		"a C1 control character":    {inStep: `"a\x9bb"`, want: "a\u009bb"},
		"a last line of 4096 bytes": {inFile: "text: " + fill("text: ", 4096), want: fill("text: ", 4096)},
	} {
		t.Run(name, func(t *testing.T) {
			s := harness.FileSite(t)
			s.Write("upgrades/v1.1/chart/Chart.yaml", "{apiVersion: v2, name: shop, version: 1.0.0}")
			s.Write("upgrades/v1.1/chart/values.yaml", "text: the default\n")
			s.Write("upgrades/v1.1/chart/templates/app.yaml", `{apiVersion: v1, kind: ConfigMap, metadata: {name: app}, data: {hex: 'is {{ printf "%x" .Values.text }}.'}}`)
			s.Write("upgrades/v1.1/shop.yaml", c.inFile)
			step := "apiVersion: step.upgrade/v1\nkind: Helm\nrelease: shop\nchart: ../chart\nvaluesFiles: [../shop.yaml]\n"
			if c.inStep != "" {
				step += "values: {text: " + c.inStep + "}\n"
			}
			s.Write("upgrades/v1.1/apply/10-shop.yaml", step)
			s.Step(0, "render", "-o", "json").Says("is " + hex.EncodeToString([]byte(c.want)) + ".")
		})
	}
}
