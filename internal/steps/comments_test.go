package steps_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/step-upgrade/step/internal/steps"
	"github.com/step-upgrade/step/test/harness"
)

func TestWhatLooksLikeAnOptionIsHonouredOrRefused(t *testing.T) {
	const honoured, refused, prose = "honoured", "refused", "prose"
	for _, c := range []struct{ name, text, want string }{
		{"a.sh", "#!/bin/sh\n#\u00a0step:\u00a0once", honoured},
		{"a.yaml", "%YAML 1.1\n---\n# step: once", honoured},
		{"a.sh", "# step once", refused},
		{"a.sh", "# steps: once", refused},
		{"a.sh", "# setp: once", refused},
		{"a.sh", "# step - timeout 5m", refused},
		{"a.sh", "# step=once", refused},
		{"a.sh", "# step：once", refused},
		{"a.sh", "# step.upgrade/once", refused},
		{"a.sh", "#!/bin/sh # step: once", refused},
		{"a.sh", "set -e # step: once", refused},
		{"a.sh", "set -e\n  # step: once", refused},
		{"a.sh", "set -e\n# step: onec", refused},
		{"a.sh", "cat <<EOF\nEOF\n# step: once", refused},
		{"a.sh", "cat <<END-X\nEND-X\n# step: once", refused},
		{"a.sh", "echo \"usage: x <<EOF\"\n# step: once\ncat <<EOF\nEOF", refused},
		{"a.sh", "# step once: drops a table", refused},
		{"a.sh", "# step retries 3 times", refused},
		{"a.sh", "tool --step-timeout=30s \\\n  --step-retries=3", prose},
		{"a.sql", "#!/usr/bin/psql -f\n-- step: once", refused},
		{"a.js", "#!/usr/bin/node\n/* step: retries 3 */", refused},
		{"a.yaml", "--- # step: once", refused},
		{"a.yaml", "metadata:\n  # step: once", refused},
		{"a.yaml", "a: |\n  text\nb: c # step: no-wait", refused},
		{"a.sh", "# step once more through the list", prose},
		{"a.sh", "# Step from one release to the next", prose},
		{"a.sh", "# Step 1: back up", prose},
		{"a.sh", "set -e\n# Step: approve the CSR", prose},
		{"a.sh", "set -e\n# step: approve the CSR", refused},
		{"a.sh", "set -e\n# step: done", prose},
		{"a.sh", "# step inputs are checked below.", prose},
		{"a.sh", `echo "# step: once" >other.sh`, prose},
		{"a.sh", "cat >other.sh <<-'EOF'\n# step: once\nEOF", prose},
		{"a.yaml", "data:\n  run.sh: |\n    # step: once", prose},
	} {
		tree, err := load(write(t, files{"v1.1/apply/10-" + c.name: c.text + "\n"}))
		got := prose
		if err != nil {
			got = refused
		} else if tree.Releases[0].Steps[0].Options.Once {
			got = honoured
		}
		if got != c.want {
			t.Errorf("%q is %s, want %s: %v", c.text, got, c.want, err)
		}
	}

	for want, tree := range map[string]files{
		`step.yaml:1: option "timeout" belongs in a step's own file`: {"step.yaml": "# step: timeout 1m"},
		`release.yaml:1: option "from" belongs in a step's own file`: {"v1.1/release.yaml": "# step: from v1.0"},
		`"every-upgrade" is for migrations`:                          {"v1.1/apply/10-a.sh": "# step: every-upgrade"},
		`sub/a.yaml:1: option "once" must stand in the folder's first file`: {
			"v1.1/apply/10-k/kustomization.yaml": "resources: [sub/a.yaml]",
			"v1.1/apply/10-k/sub/a.yaml":         "# step: once\napiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}",
		},
	} {
		_, err := load(write(t, tree))
		harness.Contains(t, fmt.Sprint(err), want)
	}
	tree, err := load(write(t, files{"step.yaml": "hooks: {check: check.sh}", "check.sh": "# step: retries 3", "v1.1/README.md": ""}))
	harness.Must(t, err)
	harness.Contains(t, fmt.Sprint(tree.Settings.CheckHookOptions(tree.Releases[0])), `check.sh:1: option "retries" is for steps, not hooks`)
}

func TestSuggestionsResembleTheInput(t *testing.T) {
	candidates := []string{"from", "once", "outage", "retries", "timeout", "migrate/10-backup.sh"}
	for word, want := range map[string]string{
		"form":                "from",
		"timout":              "timeout",
		"retry":               "retries",
		"apply/10-backup.sh":  "migrate/10-backup.sh",
		"migrate/15-backup":   "migrate/10-backup.sh",
		"sudo":                "",
		"approve":             "",
		"x":                   "",
		"migrate/99-zebra.sh": "",
	} {
		_, got, _ := strings.Cut(steps.Suggest(word, candidates), "did you mean ")
		harness.Equal(t, "the suggestion for "+word, strings.Trim(got, `"?`), want)
	}
}

func TestNamesThatPeopleWouldOrderDifferently(t *testing.T) {
	for names, want := range map[string]string{
		"1.9-a.sh 1.10-b.sh":         "an error",
		"10-2-a.sh 10-10-b.sh":       "an error",
		"2024-9-01.sh 2024-10-01.sh": "an error",
		"01-a.sh 015-b.sh 02-c.sh":   "an error",
		"10-a.sh 10-B.sh":            "a warning",
		"10-app.sh 10-app-config.sh": "a warning",
		"1.1-a.sh 1.2-b.sh":          "nothing",
		"2-a.sh 10-b.sh 100-c.sh":    "nothing",
		"01-a.sh 02-b.sh 10-c.sh":    "nothing",
		"10-a.sh 10-b.yaml":          "nothing",
		"10-2fa.sh 10-app.sh":        "nothing",
	} {
		tree := files{}
		for name := range strings.FieldsSeq(names) {
			tree["v1.1/apply/"+name] = ""
		}
		got := "nothing"
		if read, err := load(write(t, tree)); err != nil {
			harness.Contains(t, err.Error(), "give them plain numbers")
			got = "an error"
		} else if len(read.Releases[0].Warnings()) > 0 {
			got = "a warning"
		}
		harness.Equal(t, "what "+names+" gets", got, want)
	}
}
