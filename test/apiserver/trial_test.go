package apiserver_test

import (
	"testing"

	"github.com/step-upgrade/step/test/harness"
)

func TestOnePassOnAGivenCluster(t *testing.T) {
	t.Parallel()
	s := new(harness.Server).StartFor(t).Site(t)
	s.Binary = harness.PlainBinary()
	s.Write("upgrades/v1.1/migrate/10-good.sh", `kubectl annotate --overwrite namespace default a=b; echo "at=$(date +%s)" >>"$STEP_OUTPUT_FILE"`)
	s.Write("upgrades/v1.1/migrate/20-once.sh", "# step: once\nkubectl create namespace once")
	s.Write("upgrades/v1.1/migrate/30-counts.sh", `echo "attempt=$STEP_ATTEMPT" >>"$STEP_OUTPUT_FILE"`)
	s.Write("upgrades/v1.1/migrate/40-later.sh", "true")
	const test = `step test --real --kubeconfig "$KUBECONFIG" | tr -s ' '; exit ${PIPESTATUS[0]}`
	s.Shell(1, test).Says("10-good.sh v1.0.0 safe 2", "20-once.sh v1.0.0 once 0", "30-counts.sh v1.0.0 unsafe 1", "40-later.sh v1.0.0 skipped 0 the pass ended before it",
		`output ATTEMPT of migrate/30-counts.sh is "2", and should be "1"`)
	s.With("STEP_NAMESPACE=other", "STEP_NAME=other").Shell(3, test).Says("this cluster has a record", s.Namespace+"/step-default")

	s.Kubectl("delete", "configmap", "step-default")
	s.Shell(1, test).Says("the upgrade from v1.0.0 to v1.1.0 failed: migrate/20-once.sh")
	s.Kubectl("delete", "configmap", "step-default")
	s.Write("upgrades/v1.1/migrate/20-once.sh", "kubectl create namespace twice")
	s.Shell(1, test).Says("20-once.sh v1.0.0 unsafe 1", "killed after its first write", "create namespaces twice", "already exists")
}
