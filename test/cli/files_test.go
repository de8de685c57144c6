package cli_test

import (
	"regexp"
	"testing"

	"github.com/step-upgrade/step/test/harness"
)

func TestScriptsAsEditorsSaveThem(t *testing.T) {
	s := harness.FileSite(t)
	s.Write("upgrades/v1.1/prepare/10-bom.sh", "\ufeff#!/bin/sh -e\n# step: retries 1\n[ \"$0\" = \"$STEP_FILE\" ]\n[ $STEP_ATTEMPT = 2 ]\n")
	s.Write("upgrades/v1.1/apply/10-é à.sh", "#!/bin/sh\r\ntrue\r\n")
	fix := s.Step(2, "prepare", "--to", "v1.1", "--install").Says("has CRLF line endings", "Nothing was run.").Stderr
	s.Shell(0, regexp.MustCompile(`perl .*`).FindString(fix))
	s.Step(0, "upgrade", "--to", "v1.1", "--install").Omits("not found")

	s.Write("upgrades/v1.2/apply/5-old.sh", "#!/bin/sh\rtrue\r")
	s.Shell(0, regexp.MustCompile(`perl .*`).FindString(s.Step(2, "validate").Says("has CR line endings").Stderr))
	s.Write("upgrades/v1.2/apply/10-app.yaml", "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\n")
	s.Step(0, "plan", "--to", "v1.2")
	s.Step(2, "upgrade", "--to", "v1.2").Says("steps get no cluster")
}

func TestAClosedPipeLosesNoCheckpoint(t *testing.T) {
	s := harness.FileSite(t)
	s.Scripts("v1.1/apply/10-a.sh", "v1.1/apply/20-b.sh")
	s.Shell(0, "step upgrade --to v1.1 --install 2>&1 | true")
	harness.Equal(t, "applied", s.Status().Applied, "v1.1.0")
}
