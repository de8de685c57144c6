package cli_test

import (
	"strings"
	"testing"

	"github.com/step-upgrade/step/test/harness"
)

// That release gave a value the same digest wherever it came from, so its record also stands for a run that had --values.
func TestAnUnsaltedUpgradeResumesAndTheNextIsSalted(t *testing.T) {
	t.Parallel()
	s := frozen(t, "approved").With("STEP_VALUES=upgrades/values.yaml")
	s.Step(0, "apply").Omits("WRN")
	s.Ran("apply/10-app.sh")
	s.Step(0, "upgrade", "--to", "v1.1").Omits("WRN")
	harness.Equal(t, "it is salted", strings.Contains(s.Read("state.json"), "argon2id"), false)

	s.Script("v1.2/apply/30-reads.sh", "# step: values db.host")
	s.Step(0, "upgrade", "--to", "v1.2")
	harness.Contains(t, s.Read("state.json"), `"id":"apply/30-reads.sh","digest":"argon2id$`)
}
