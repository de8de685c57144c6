package apiserver_test

import (
	"testing"

	"github.com/step-upgrade/step/test/harness"
)

// optional has a manifest and a chart that run only where the values have "mail".
func optional(t *testing.T) *harness.Site {
	s := manifests(t)
	s.Write("upgrades/step.yaml", "prune: true\nvalues: [values.yaml]\nmanifestNamespace: "+s.Namespace+"\n")
	s.Write("upgrades/values.yaml", "mail: {host: example.com}\n")
	s.Write("upgrades/common/apply/10-app.yaml", labelled("app", ""))
	s.Write("upgrades/common/apply/20-mail.yaml", "# step: if has(values.mail)\n"+object("ConfigMap", "mail", "", `data: {host: "${values.mail.host}"}`))
	s.Write("upgrades/common/apply/30-relay.yaml", "# step: if has(values.mail)\n"+action("Helm", `release: relay, chart: ../chart, values: {host: "${values.mail.host}"}`))
	s.Write("upgrades/common/chart/Chart.yaml", "{apiVersion: v2, name: relay, version: 1.0.0}\n")
	s.Write("upgrades/common/chart/templates/all.yaml", labelled("relay", ""))
	s.Scripts("v1.1/apply/90-last.sh")
	return s
}

func TestAStepThatIsTurnedOffLeavesTheRelease(t *testing.T) {
	s := optional(t)
	s.Remove("upgrades/common/apply/10-app.yaml")
	s.Step(0, "upgrade", "--to", "v1.1")
	harness.Equal(t, "the objects", versions(s), "mail relay")

	s.Write("upgrades/values.yaml", "")
	s.Step(3, "upgrade", "--to", "v1.1").Says("the tree has changed since", "apply/20-mail.yaml")
	s.Step(0, "upgrade", "--to", "v1.1.1").Says("only if has(values.mail), which is false")
	harness.Equal(t, "the objects without it", versions(s), "")
	s.Step(0, "verify")
	s.Step(0, "sync").Says("Nothing changed")

	s.Write("upgrades/values.yaml", "mail: {host: example.com}\n")
	s.Step(3, "upgrade", "--to", "v1.1.1").Says("the tree has changed since", "apply/30-relay.yaml")
	s.Step(0, "rollback", "--reason", "mail is needed")
	harness.Equal(t, "the objects after the rollback", versions(s), "mail relay")
	s.Step(0, "verify")
}

func TestAStepThatIsTurnedOffInMidUpgrade(t *testing.T) {
	s := optional(t)
	s.Write("fail-90-last.sh", "")
	s.Step(1, "upgrade", "--to", "v1.1")
	s.Remove("fail-90-last.sh")
	s.Write("upgrades/values.yaml", "")
	s.Shell(0, s.Step(3, "upgrade").Says(`its option "if", which turns it off now`).Offer())
	harness.Equal(t, "the objects", versions(s), "app")
	s.Step(0, "verify")
}

func TestAStepThatOnlyAnInstallationRunsKeepsItsObjects(t *testing.T) {
	s := server.Site(t)
	t.Parallel()
	s.Write("upgrades/step.yaml", "prune: true\nmanifestNamespace: "+s.Namespace+"\n")
	s.Write("upgrades/v1.1/apply/10-app.yaml", labelled("app", ""))
	s.Write("upgrades/v1.1/apply/20-seed.yaml", "# step: if upgrade.from == ''\n"+labelled("seed", ""))
	s.Step(0, "upgrade", "--to", "v1.1", "--install")
	s.Step(0, "upgrade", "--to", "v1.1.1").Says("which is false")
	harness.Equal(t, "the objects", versions(s), "app seed")
	s.Step(0, "upgrade", "--to", "v1.1.1").Says("already applied")
}
