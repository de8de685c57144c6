package cli_test

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/test/harness"
)

// released is a workspace with a record that the first release's binary (b5bd2fe) wrote for the tree beside it.
// Neither is ever edited.
func released(t *testing.T, record string) *harness.Site {
	s := harness.FileSite(t)
	s.Copy("test/cli/testdata/released")
	s.Write("state.json", s.Read("records/"+record+".json"))
	s.Write("config.yaml", "prepared: true\n")
	return s
}

func TestReleasedRecordsOpenWholeAndResume(t *testing.T) {
	const edit, backup, schema, app = "prepare/10-edit.sh", "migrate/10-backup.sh", "migrate/30-schema.sh", "apply/10-app.sh"
	for name, c := range map[string]struct {
		phase, resume, says string
		runs                []string
	}{
		"unknown":   {"unknown", "step upgrade --to v1.1 --install", "backup: none", []string{edit, app}},
		"baselined": {"current", "step upgrade --to v1.1", "backup: nightly", []string{edit, backup, schema, app}},
		"preparing": {"preparing", "step upgrade", "backup: nightly", []string{edit, backup, schema, app}},
		"prepared":  {"prepared", "step upgrade", "backup: none", []string{schema, app}},
		"failed":    {"partial", "step upgrade", "backup: nightly", []string{app}},
		"once":      {"partial", "step upgrade || step resolve " + schema + " --done --reason checked; step upgrade", "unsafe to repeat", []string{app}},
		"killed":    {"partial", "step upgrade", "was interrupted", []string{app}},
		"applied":   {"current", "step upgrade --to v1.1.1", "already seen in v1.1.0", []string{edit, app}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := released(t, name)
			record, err := checkpoint.Decode([]byte(s.Read("state.json")))
			harness.Must(t, err)
			again, err := checkpoint.Encode(record)
			harness.Must(t, err)
			harness.Equal(t, "the record, written again", string(again), s.Read("state.json"))

			harness.Equal(t, "phase", s.Status().Phase, c.phase)
			s.Shell(0, c.resume).Says(c.says, "is applied")
			s.Ran(c.runs...)
			harness.Contains(t, s.Read("state.json"), `{"format":1,`)
		})
	}
}

func TestTheRecordSaysWhyEachStepIsSettled(t *testing.T) {
	why := func(s *harness.Site) string {
		var all []string
		for _, step := range s.Status().Steps {
			all = append(all, step.Kind+":"+step.Why)
		}
		return strings.Join(all, " ")
	}
	s := released(t, "prepared")
	harness.Equal(t, "in a released record", why(s), ":ran :waived :condition : :")
	s.Scripts("v1.1/apply/20-gone.sh")
	s.Step(0, "migrate")
	s.Remove("upgrades/v1.1/apply/20-gone.sh")
	s.Step(0, "apply")
	harness.Equal(t, "once applied", why(s), "script:ran script:waived script:condition script:ran script:ran script:vanished")

	s.Step(0, "baseline", "v1.1", "--replace", "--reason", "test")
	s.Step(0, "upgrade", "--to", "v1.1.1")
	record, err := checkpoint.Decode([]byte(s.Read("state.json")))
	harness.Must(t, err)
	harness.Equal(t, "a migration that a patch passed over", record.Applied.Steps[1].Why, checkpoint.Baselined)
}

func TestUnknownFieldsSurviveAnUpgrade(t *testing.T) {
	s := released(t, "failed")
	record := s.Read("state.json")
	var fields []string
	for i, before := range []string{`"name":"default"`, `"to":{`, `"id":"migrate/10-backup.sh"`, `"id":"apply/10-app.sh"`, `"event":"opened"`, `"pipelineRun":`, `"after":`, `"version":"v1.1.0"`} {
		fields = append(fields, fmt.Sprintf(`"later%d":{"list":[1,"<é>"]}`, i))
		record = strings.Replace(record, before, fields[i]+","+before, 1)
	}
	s.Write("state.json", record)
	s.Step(0, "upgrade")
	harness.Contains(t, s.Read("state.json"), fields...)
	s.Step(0, "upgrade", "--to", "v1.1.1")
	harness.Contains(t, s.Read("state.json"), fields[0], fields[4])
}

func TestALaterVersionsRecordIsRefusedAndLeftAlone(t *testing.T) {
	for says, edit := range map[string][2]string{
		`needs "teleport", which`: {`"format":1`, `"format":2,"needs":["teleport"]`},
		`the state "sleeping"`:    {`"state":"failed"`, `"state":"sleeping"`},
		`the gate "ajar"`:         {`"gate":"passed"`, `"gate":"ajar"`},
		`reads up to format 2`:    {`"format":1`, `"format":3`},
	} {
		s := released(t, "failed")
		record := strings.Replace(s.Read("state.json"), edit[0], edit[1], 1)
		s.Write("state.json", record)
		for _, command := range []string{"status", "upgrade", "unlock", "abort", "baseline v1.0 --replace --reason try"} {
			s.Step(5, strings.Fields(command+" -o json")...).Says(says, "use a newer step", `"kind": "too-new"`).Omits("corrupt", "--replace")
		}
		harness.Equal(t, "the record", s.Read("state.json"), record)
	}
}

func TestFormat2ThatNeedsNothingGoesBackToFormat1(t *testing.T) {
	s := released(t, "failed")
	s.Write("state.json", strings.Replace(s.Read("state.json"), `"format":1`, `"format":2,"needs":[]`, 1))
	s.Step(0, "upgrade")
	harness.Equal(t, "the header", regexp.MustCompile(`^.*?"name"`).FindString(s.Read("state.json")), `{"format":1,"name"`)
}
