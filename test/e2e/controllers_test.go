//go:build e2e

package e2e_test

import (
	"fmt"
	"testing"

	"github.com/step-upgrade/step/test/harness"
)

const appStep = "upgrades/v1.1/apply/10-app.yaml"

func TestAFailedJobsOwnErrorIsShownAndKept(t *testing.T) {
	p := newPlace(t)
	p.Write("upgrades/step.yaml", p.Read("upgrades/step.yaml")+"keepLog: 20\n")
	p.manifests()
	p.Kubectl("create", "rolebinding", "edit", "--clusterrole=edit", "--serviceaccount="+p.Namespace+":step")
	p.job("v1.1", `echo "ERROR: column $((6*7)) does not exist" >&2; exit 3`)
	const own = "ERROR: column 42 does not exist"
	run := p.upgrade("to=v1.1")
	p.ends(run, false)
	harness.Contains(t, p.logs(run), own)
	p.Step(0, "status", "--log").Says(own)
}

func TestAFixedDeploymentGetsANewDeadline(t *testing.T) {
	p := newPlace(t)
	p.manifests()
	deployment := func(deadline int, command string) {
		p.Write(appStep, fmt.Sprintf("apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: app}\nspec:\n  progressDeadlineSeconds: %d\n  minReadySeconds: 5\n"+
			"  selector: {matchLabels: {app: app}}\n  template:\n   metadata: {labels: {app: app}}\n   spec: %s\n", deadline, podSpec(image(), "Always", command, noTree)))
	}
	deployment(25, "echo no database at $((5000+432)); exit 1")
	p.Step(1, "upgrade", "--to", "v1.1").Says("failed", "/main | no database at 5432")
	deployment(300, "sleep 3600")
	p.Step(0, "upgrade")
}

func TestReplacingAStatefulSetKeepsItsClaims(t *testing.T) {
	p := newPlace(t)
	p.manifests()
	set := func(size, service string) {
		p.Write(appStep, fmt.Sprintf(`# step: no-wait
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db, annotations: {step.upgrade/recreate: true}}
spec:
  serviceName: %[2]s
  persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete}
  volumeClaimTemplates: [{metadata: {name: data}, spec: {storageClassName: none, accessModes: [ReadWriteOnce], resources: {requests: {storage: %[1]s}}}}]
  selector: {matchLabels: {app: db}}
  template:
   metadata: {labels: {app: db}}
   spec: %[3]s
`, size, service, podSpec(image(), "Always", "sleep 3600", noTree)))
	}
	get := func(object, path string) string {
		return p.Kubectl("get", object, "--ignore-not-found", "-o", "jsonpath="+path)
	}
	const claim, state = "pvc/data-db-0", "{.metadata.uid}{.metadata.deletionTimestamp}"
	set("1Gi", "old")
	p.Step(0, "upgrade", "--to", "v1.1")
	harness.Slowly(t, "the set to own its claim", func() bool {
		return get(claim, "{.metadata.ownerReferences[*].kind}") == "StatefulSet" && get("pod/db-0", "{.kind}") != ""
	})
	before := get(claim, state)
	set("2Gi", "new")
	p.Step(0, "upgrade", "--to", "v1.1.1").Says("db: replaced")
	harness.Slowly(t, "the new set's pod", func() bool { return get("pod/db-0", "{.spec.subdomain}") == "new" })
	harness.Equal(t, "the claim", get(claim, state), before)
}

func TestRecreateUnderAFullQuota(t *testing.T) {
	p := newPlace(t)
	p.manifests()
	secret := func(value string) {
		p.Write(appStep, "{apiVersion: v1, kind: Secret, metadata: {name: a, annotations: {step.upgrade/recreate: true}}, immutable: true, stringData: {k: "+value+"}}")
	}
	secret("old")
	p.Step(0, "upgrade", "--to", "v1.1")
	p.Kubectl("create", "quota", "full", "--hard=secrets=1")
	p.Kubectl("wait", "quota/full", "--for=jsonpath={.status.used.secrets}=1")
	secret("new")
	p.Step(0, "upgrade", "--to", "v1.1.1").Says("a: replaced")
	harness.Equal(t, "the value", p.Kubectl("get", "secret/a", "-o", "jsonpath={.data.k}"), "bmV3")
}

func TestDeletingAnOwnerSparesItsClaim(t *testing.T) {
	p := newPlace(t)
	p.manifests()
	owner := func(value string) {
		p.Write(appStep, "{apiVersion: v1, kind: ConfigMap, metadata: {name: a, annotations: {step.upgrade/recreate: true}}, immutable: true, data: {k: "+value+"}}")
	}
	owner("old")
	p.Step(0, "upgrade", "--to", "v1.1")
	p.Write("claim.yaml", fmt.Sprintf(`{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data, ownerReferences: [{apiVersion: v1, kind: ConfigMap, name: a, uid: %q}]},
  spec: {storageClassName: none, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}`, p.Kubectl("get", "configmap/a", "-o", "jsonpath={.metadata.uid}")))
	p.Shell(0, "(echo ---; cat claim.yaml) | kubectl -n "+p.Namespace+" create -f -")
	owner("new")
	p.Step(0, "upgrade", "--to", "v1.1.1").Says("owns a volume claim")
	harness.Equal(t, "the claim's owners", p.Kubectl("get", "pvc/data", "-o", "jsonpath={.metadata.ownerReferences}{.metadata.deletionTimestamp}"), "")
}

// The webhook fails open, so only waiting for its workload keeps the Ingress from slipping past it.
func TestWhatAWebhookJudgesWaitsForItsWorkload(t *testing.T) {
	p := newPlace(t)
	p.manifests()
	t.Cleanup(func() { p.Kubectl("delete", "validatingwebhookconfiguration", p.Namespace, "--ignore-not-found") })
	p.Write(appStep, fmt.Sprintf(`apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: judged}
spec: {defaultBackend: {service: {name: hook, port: {number: 443}}}}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: %[1]s}
webhooks:
  - name: open.example.com
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Ignore
    timeoutSeconds: 1
    clientConfig: {service: {namespace: %[1]s, name: hook}}
    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %[1]s}}
    rules: [{apiGroups: [networking.k8s.io], apiVersions: [v1], resources: [ingresses], operations: [CREATE]}]
---
{apiVersion: v1, kind: Service, metadata: {name: hook}, spec: {selector: {app: hook}, ports: [{port: 443}]}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: hook}
spec:
  minReadySeconds: 8
  selector: {matchLabels: {app: hook}}
  template:
   metadata: {labels: {app: hook}}
   spec: %[2]s
`, p.Namespace, podSpec(image(), "Always", "sleep 3600", noTree)))
	p.Step(0, "upgrade", "--to", "v1.1")
	available := p.Kubectl("get", "deployment/hook", "-o", `jsonpath={.status.conditions[?(@.type=="Available")].lastTransitionTime}`)
	if created := p.Kubectl("get", "ingress/judged", "-o", "jsonpath={.metadata.creationTimestamp}"); available == "" || created < available {
		t.Fatalf("the Ingress was created at %s, and its webhook was available at %q", created, available)
	}
}
