package resume_test

import (
	"testing"

	"github.com/step-upgrade/step/test/harness"
)

// withDown has a migration that sets two keys of a ConfigMap, beside one that is kept and one that runs in every upgrade.
func withDown(t *testing.T, down string) *harness.Site {
	return newSite(t, `
-- upgrades/step.yaml --
prune: true
-- upgrades/v1.0/apply/10-app.yaml --
{apiVersion: v1, kind: ConfigMap, metadata: {name: app}, data: {version: old}}
-- upgrades/v1.1/apply/10-app.yaml --
{apiVersion: v1, kind: ConfigMap, metadata: {name: app}, data: {version: new}}
-- upgrades/v1.1/migrate/10-backup.sh --
# step: every-upgrade
echo backup >backup.tar
-- upgrades/v1.1/migrate/20-index.yaml --
# step: rollback keep
{apiVersion: v1, kind: ConfigMap, metadata: {name: index}, data: {a: b}}
-- upgrades/v1.1/migrate/30-cents.sh --
# step: rollback _30-down.sh
kubectl patch configmap app -p '{"data": {"unit": "cents", "factor": "100"}}'
-- upgrades/v1.1/migrate/_30-down.sh --
`+down+"\n")
}

func TestARightDownStep(t *testing.T) {
	s := withDown(t, `kubectl patch configmap app -p '{"data": {"unit": null, "factor": null}}'`)
	s.Step(0, "test", "--rollback").Says("v1.1.0 can be rolled back", "rollback/1:30-cents.sh", "upgrading it again").Omits("Warning")

	s.Write("upgrades/v1.1/migrate/40-drop.sh", "# step: rollback never\n")
	s.Write("upgrades/v1.1/migrate/50-other.sh", "true\n")
	s.Step(3, "test", "--rollback").Says("migrate/40-drop.sh", "migrate/50-other.sh", "nothing to test")
	s.Step(2, "test", "--rollback", "--to", "v1.0").Says("a release before v1.0")
}

func TestAWrongDownStep(t *testing.T) {
	s := withDown(t, `kubectl patch configmap app -p '{"data": {"unit": null}}'; touch left-behind`)
	s.Step(1, "test", "--rollback").
		Says("rollback/1:30-cents.sh is wrong", `data.factor is "100", and should not be there`, "left-behind is written", "_30-down.sh").
		Omits("data.unit", "backup.tar", "ConfigMap default/index")
}

func TestADownStepThatIsUnsafeToRepeat(t *testing.T) {
	s := withDown(t, `kubectl patch configmap app --type json -p '[{"op": "remove", "path": "/data/unit"}, {"op": "remove", "path": "/data/factor"}]'`)
	found := s.Step(1, "test", "--rollback", "--only", "migrate/30-cents.sh").Says("rollback/1:30-cents.sh is unsafe", "use a merge patch")
	s.Shell(1, found.Offer()).Says("rollback/1:30-cents.sh is unsafe")
}
