//go:build e2e

package e2e_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/step-upgrade/step/test/harness"
)

// countPods leaves out the pods whose containers have ended, as their objects stay a moment longer.
func (p *place) countPods(selector string) int {
	return len(strings.Fields(p.Kubectl("get", "pods", "-l", selector, "--field-selector=status.phase!=Failed,status.phase!=Succeeded", "-o", "name")))
}

// The pods ignore SIGTERM, so they outlive the Deployment's own count of them.
func TestScalingDownTwiceComesBackWithAllPods(t *testing.T) {
	p := newPlace(t, "v1.1/migrate/30-schema.sh")
	p.manifests()
	p.Write("web.yaml", "apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: web}\nspec:\n  replicas: 3\n  selector: {matchLabels: {app: web}}\n"+
		"  template:\n   metadata: {labels: {app: web}}\n   spec: "+podSpec(busybox(), "Always", "sleep 3600; true", noTree)+"\n")
	p.Kubectl("create", "-f", "web.yaml")
	p.Kubectl("rollout", "status", "deployment/web", "--timeout=5m")
	const scale = "{apiVersion: step.upgrade/v1, kind: Scale, objects: [{kind: Deployment, name: web}], replicas: %s}"
	p.Write("upgrades/v1.1/migrate/10-down.yaml", fmt.Sprintf(scale, "0"))
	p.Write("upgrades/v1.1/migrate/40-up.yaml", fmt.Sprintf(scale, "previous"))
	p.set("fail-30-schema")
	p.Step(1, "upgrade", "--to", "v1.1").Says("scaled from 3 to 0")
	harness.Equal(t, "pods during the migration", p.countPods("app=web"), 0)

	p.unset("fail-30-schema")
	p.Step(0, "resolve", "migrate/10-down.yaml", "--redo", "--reason", "to be sure")
	p.Step(0, "upgrade").Says("stays at 0", "scaled from 0 to 3")
	harness.Equal(t, "ready pods", p.Kubectl("get", "deployment/web", "-o", "jsonpath={.status.readyReplicas}"), "3")
}

func TestNeitherPruningNorDeleteTakesAClaim(t *testing.T) {
	p := newPlace(t)
	p.Write("upgrades/step.yaml", p.Read("upgrades/step.yaml")+"prune: true\n")
	p.manifests()
	const stays = "{apiVersion: v1, kind: ConfigMap, metadata: {name: stays}}\n"
	p.Write(appStep, "# step: no-wait\n"+stays+fmt.Sprintf(`---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db}
spec:
  persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete}
  volumeClaimTemplates: [{metadata: {name: data}, spec: {storageClassName: none, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]
  selector: {matchLabels: {app: db}}
  template:
   metadata: {labels: {app: db}}
   spec: %[1]s
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  template:
   metadata: {labels: {app: web}}
   spec: %[1]s
`, podSpec(busybox(), "Always", "sleep 3600", noTree)))
	p.Step(0, "upgrade", "--to", "v1.1")
	claim := func(path string) string {
		return p.Kubectl("get", "pvc/data-db-0", "--ignore-not-found", "-o", "jsonpath="+path)
	}
	harness.Slowly(t, "the claim and the pod", func() bool {
		return claim("{.metadata.ownerReferences[*].kind}") == "StatefulSet" && p.countPods("app=web") == 1
	})
	uid := claim("{.metadata.uid}")

	p.Write("upgrades/v1.2/apply/10-app.yaml", stays)
	p.Step(0, "upgrade", "--to", "v1.2").Says("StatefulSet "+p.Namespace+"/db", "claim")
	harness.Equal(t, "workloads", p.Kubectl("get", "statefulsets,deployments", "-o", "jsonpath={.items[*].metadata.name}"), "db")
	harness.Slowly(t, "the pruned Deployment's pod to go", func() bool { return p.countPods("app=web") == 0 })

	p.Write("upgrades/v1.3/apply/10-app.yaml", stays)
	p.Write("upgrades/v1.3/migrate/10-delete.yaml", "{apiVersion: step.upgrade/v1, kind: Delete, objects: [{kind: sts, name: db}]}")
	p.Step(0, "upgrade", "--to", "v1.3")
	harness.Equal(t, "workloads", p.Kubectl("get", "statefulsets", "-o", "name"), "")
	harness.Equal(t, "the claim", claim("{.metadata.uid}{.metadata.ownerReferences}{.metadata.deletionTimestamp}"), uid)
}

func TestTheValuesParamReachesEveryTask(t *testing.T) {
	p := newPlace(t)
	p.Write("upgrades/step.yaml", p.Read("upgrades/step.yaml")+"values: []\n")
	p.manifests()
	p.Kubectl("create", "rolebinding", "edit", "--clusterrole=edit", "--serviceaccount="+p.Namespace+":step")
	p.Write("upgrades/_first.yaml", "{host: shop.example.com, size: small}")
	p.Write("upgrades/_second.yaml", "{size: large}")
	p.Write(appStep, `{apiVersion: v1, kind: ConfigMap, metadata: {name: web}, data: {k: "${values.host} ${values.size}"}}`)
	p.ends(p.upgrade("to=v1.1", "values=upgrades/_first.yaml\nupgrades/_second.yaml"), true)
	harness.Equal(t, "the value", p.Kubectl("get", "configmap/web", "-o", "jsonpath={.data.k}"), "shop.example.com large")
}

// This is how a service mesh moves its workloads to a new control plane.
func TestRestartReplacesThePodsOfLabelledNamespaces(t *testing.T) {
	p := newPlace(t, "v1.1/apply/30-last.sh")
	p.manifests()
	p.Write("web.yaml", "apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: web}\nspec:\n  selector: {matchLabels: {app: web}}\n"+
		"  template:\n   metadata: {labels: {app: web}}\n   spec: "+podSpec(busybox(), "Always", "trap exit TERM; sleep 3600 & wait", noTree)+"\n")
	p.Kubectl("create", "-f", "web.yaml")
	p.Kubectl("rollout", "status", "deployment/web", "--timeout=5m")
	p.Kubectl("label", "namespace", p.Namespace, "rev=old-"+p.Namespace)
	p.Write("upgrades/v1.1/apply/20-move.yaml", fmt.Sprintf(`
{apiVersion: step.upgrade/v1, kind: Patch, objects: [{kind: Namespace, selector: rev=old-%[1]s}], patch: {metadata: {labels: {rev: new-%[1]s}}}}
---
apiVersion: step.upgrade/v1
kind: Restart
objects:
  - {kind: Deployment, all: true, namespaceSelector: rev=new-%[1]s}
  - {kind: StatefulSet, all: true, namespaceSelector: rev=new-%[1]s}
`, p.Namespace))
	p.set("fail-30-last")
	p.Step(1, "upgrade", "--to", "v1.1").Says("/web: restarted")
	readyPods := func() string {
		return p.Kubectl("get", "replicasets", "--sort-by", `{.metadata.annotations.deployment\.kubernetes\.io/revision}`, "-o", "jsonpath={range .items[*]}[{.status.readyReplicas}]{end}")
	}
	harness.Equal(t, "the ready pods of each revision", readyPods(), "[][1]")
	p.unset("fail-30-last")
	p.Step(0, "upgrade")
	harness.Equal(t, "the same after the resume", readyPods(), "[][1]")
}
