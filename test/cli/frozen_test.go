package cli_test

import (
	"strings"
	"testing"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/steps"
	"github.com/step-upgrade/step/test/harness"
)

// frozen is a workspace with a record that the binary of commit ae5addd wrote for the trees in it. Neither is ever edited.
func frozen(t *testing.T, record string) *harness.Site {
	s := harness.FileSite(t)
	s.Copy("test/cli/testdata/ae5addd")
	s.Write("state.json", harness.RepoFile(t, "internal/checkpoint/testdata/ae5addd/"+record+".json"))
	s.Write("config.yaml", "prepared: true\n")
	return s
}

func TestFrozenUpgradesResume(t *testing.T) {
	const (
		edit   = "prepare/10-edit.sh"
		stop   = "migrate/10-stop.sh"
		schema = "migrate/20-schema.sh"
		start  = "migrate/30-start.sh"
		app    = "apply/10-app.sh"

		approve = "step approve --reason checked; "
		finish  = "step migrate; step apply"
	)
	for name, c := range map[string]struct {
		phase, held, resume string
		runs                []string
	}{
		"in-effect":         {"partial", "", approve + finish, []string{schema, start, app}},
		"undone":            {"partial", "", approve + finish, []string{stop, schema, start, app}},
		"undo-failed":       {"partial", "", approve + finish, []string{start, stop, schema, start, app}},
		"locked":            {"partial", "", "step unlock; " + approve + finish, []string{schema, start, app}},
		"held-for-approval": {"partial", "the backup can be restored", approve + finish, []string{app}},
		"approved":          {"partial", "", finish, []string{app}},
		"renamed":           {"partial", "", approve + finish, []string{app}},
		"on-route":          {"partial", "", approve + "step upgrade --through", []string{app, "apply/20-next.sh"}},
		"held-for-window": {
			"prepared", "",
			approve + "step upgrade --values weekly.yaml --now --reason urgent",
			[]string{stop, schema, start, app},
		},
		"held-for-component": {
			"prepared", "speaks schema/1",
			"step upgrade --to v2.1 --dir db; " + approve + finish,
			[]string{"apply/10-db.sh", stop, schema, start, app},
		},
		"relying": {"partial", "", "step abort --dir db && exit 1; " + approve + finish, []string{app}},
		"applied": {
			"current", "",
			"step prepare --to v1.1.1; " + approve + finish,
			[]string{edit, app},
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := frozen(t, name)
			harness.Equal(t, "phase", s.Status().Phase, c.phase)
			if c.held != "" {
				s.Step(0, "status").Says(c.held)
			}
			resumed := s.Shell(0, c.resume)
			resumed.Says("backup: nightly", "is applied")
			harness.Equal(t, "warnings", strings.Count(resumed.Stderr, "WRN"), strings.Count(resumed.Stderr, "was interrupted"))
			s.Ran(c.runs...)
			harness.Equal(t, "phase at the end", s.Status().Phase, "current")
		})
	}
}

// These steps need a cluster to run. A resume sees drift, or repeats an action, only if a digest differs.
func TestFrozenDigestsStillMatchTheirTree(t *testing.T) {
	s := frozen(t, "action-parts")
	record, err := checkpoint.Decode([]byte(s.Read("state.json")))
	harness.Must(t, err)
	settings, err := steps.LoadSettings(s.Path("cluster/step.yaml"), steps.NeedAll, steps.Caller{})
	harness.Must(t, err)
	tree, err := steps.Open(s.Path("cluster"), settings)
	harness.Must(t, err)
	release, err := tree.Read(record.Upgrade.To.Version.Release())
	harness.Must(t, err)

	harness.Equal(t, "steps", len(release.Steps), len(record.Upgrade.Steps))
	for _, recorded := range record.Upgrade.Steps {
		step, _ := release.Step(recorded.ID)
		harness.Equal(t, "kind of "+string(recorded.ID), step.Kind, recorded.Kind)
		harness.Equal(t, "digest of "+string(recorded.ID), step.Digest, recorded.Digest)
		harness.Equal(t, "own digest of "+string(recorded.ID), step.OwnDigest(), recorded.Own)
	}

	const actions = "migrate/20-actions.yaml"
	step, _ := release.Step(actions)
	parts, err := release.Parts(step, record.Upgrade.Facts())
	harness.Must(t, err)
	harness.Equal(t, "the action that is done", parts[0].Digest, record.Upgrade.Step(actions).Parts[0])
}
