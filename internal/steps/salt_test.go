package steps_test

import (
	"path/filepath"
	"slices"
	"testing"

	"github.com/step-upgrade/step/internal/steps"
	"github.com/step-upgrade/step/test/harness"
)

// releaseWith has two steps that use a password, one that uses another value, and a step whose two actions use one each.
func releaseWith(t *testing.T, given string) *steps.Release {
	t.Helper()
	patch := func(value string) string {
		return "---\n{apiVersion: step.upgrade/v1, kind: Patch, objects: [{kind: cm, name: a}], patch: {data: {a: '${values." + value + "}'}}}\n"
	}
	dir := write(t, files{
		"step.yaml":              "values: [values.yaml]",
		"values.yaml":            "db: {password: default, host: a}",
		"given.yaml":             given,
		"v1.0/apply/10-all.sh":   "cat $STEP_VALUES_FILE",
		"v1.0/apply/20-map.yaml": `{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: "${values.db}"}`,
		"v1.0/apply/30-host.sh":  "# step: values db.host",
		"v1.0/apply/40-two.yaml": patch("db.password") + patch("db.host"),
	})
	settings, err := steps.LoadSettings(filepath.Join(dir, "step.yaml"), steps.NeedAll, steps.Caller{})
	harness.Must(t, err)
	file, err := steps.ReadGivenValues(filepath.Join(dir, "given.yaml"))
	harness.Must(t, err)
	settings.Given = []steps.ValuesFile{file}
	tree, err := steps.Open(dir, settings)
	harness.Must(t, err)
	releases, err := tree.ReadAll()
	harness.Must(t, err)
	return releases[0]
}

// digestsOf lists those of the steps, and then those of the actions.
func digestsOf(t *testing.T, release *steps.Release) (all []steps.Digest) {
	t.Helper()
	for _, step := range release.Steps {
		harness.Must(t, step.Verify())
		all = append(all, step.Digest)
	}
	parts, err := release.Parts(release.Steps[3], steps.Facts{})
	harness.Must(t, err)
	return append(all, parts[0].Digest, parts[1].Digest)
}

func TestDigestsOfGivenValues(t *testing.T) {
	const summer = "db: {password: summer24}"
	stored := func(given string, recorded []steps.Digest) []steps.Digest {
		release := releaseWith(t, given)
		salter := steps.NewSalter()
		salter.Follow(release.Version, recorded)
		return digestsOf(t, salter.Apply(release))
	}
	first := stored(summer, nil)
	elsewhere := stored(summer, nil)
	changed := stored("db: {password: winter24}", first)
	for i, usesPassword := range []bool{true, true, false, true, true, false} {
		harness.Equal(t, "it is salted", first[i].Salted(), usesPassword)
		harness.Equal(t, "another record has another digest", elsewhere[i] != first[i], usesPassword)
		harness.Equal(t, "another password has another digest", changed[i] != first[i], usesPassword)
	}

	unsalted := digestsOf(t, releaseWith(t, summer))
	asDefault := stored("db: {password: default}", nil)
	harness.Equal(t, "a resume has the same", slices.Equal(stored(summer, first), first), true)
	harness.Equal(t, "those of an older runner stand", slices.Equal(stored(summer, unsalted), unsalted), true)
	harness.Equal(t, "a value may move to the tree", slices.Equal(stored("", asDefault), asDefault), true)
}
