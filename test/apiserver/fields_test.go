package apiserver_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/step-upgrade/step/test/harness"
)

// This file has the tests of what becomes of a field that a manifest drops, or that an action borrows.

const webAutoscaler = `---
{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: web},
 spec: {minReplicas: 4, maxReplicas: 12, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}}}
`

func TestACountThatGoesToAnAutoscalerStays(t *testing.T) {
	t.Parallel()
	asManifest := func(s *harness.Site, release, objects string) {
		s.Write("upgrades/"+release+"/apply/10-web.yaml", objects)
	}
	asChart := func(s *harness.Site, release, objects string) {
		bareChart(s, release, "", map[string]string{"templates/web.yaml": objects})
	}
	for name, c := range map[string]struct {
		write                func(s *harness.Site, release, objects string)
		inRelease, inCluster string
		want                 string
	}{
		"in a manifest":      {asManifest, webAutoscaler, "", "6"},
		"in a chart":         {asChart, webAutoscaler, "", "6"},
		"in the cluster":     {asManifest, "", webAutoscaler, "6"},
		"with no autoscaler": {asManifest, "", "", "1"},
	} {
		t.Run(name, func(t *testing.T) {
			s := manifests(t)
			c.write(s, "v1.1", web("replicas: 6,", "", "image: a,"))
			s.Step(0, "upgrade", "--to", "v1.1")
			if c.inCluster != "" {
				applyAs(s, c.inCluster)
			}
			c.write(s, "v1.2", web("", "", "image: a,")+c.inRelease)
			s.Step(0, "upgrade", "--to", "v1.2")
			harness.Equal(t, "the count", field(s, "deployment/web", ".spec.replicas"), c.want)
			s.Kubectl("scale", "deployment/web", "--replicas=9")
			s.Step(0, "upgrade", "--to", "v1.2.1")
			harness.Equal(t, "the autoscaler's count", field(s, "deployment/web", ".spec.replicas"), "9")
		})
	}
}

func TestACountStaysIfAutoscalersCannotBeSeen(t *testing.T) {
	s := manifests(t)
	forbidListing(s, "horizontalpodautoscalers")
	s.Write(appStep, web("replicas: 6,", "", "image: a,"))
	s.Write("upgrades/v1.1/apply/20-other.yaml", deployment("never-counted", "conf"))
	s.Step(0, "upgrade", "--to", "v1.1").Omits("autoscaler")
	s.Write(appStep, web("", "", "image: a,"))
	s.Step(0, "upgrade", "--to", "v1.1.1").Says("keeps its count of 6, as it may have an autoscaler")
	harness.Equal(t, "the count", field(s, "deployment/web", ".spec.replicas"), "6")
}

func TestADroppedFieldGoesThoughAnInstallerOwnsIt(t *testing.T) {
	t.Parallel()
	const before, after = "data: {level: info, skipAuth: set}", "data: {level: info}"
	for name, had := range map[string]func(s *harness.Site){
		"in an earlier patch": func(s *harness.Site) {
			s.Write(appStep, object("ConfigMap", "app", "", before))
			s.Step(0, "upgrade", "--to", "v1.1")
		},
		"in the release of a baseline": func(s *harness.Site) {
			s.Write("upgrades/v1.0/apply/10-app.yaml", object("ConfigMap", "app", "", before))
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := manifests(t)
			s.Kubectl("create", "configmap", "app", "--from-literal=level=info", "--from-literal=skipAuth=set", "--from-literal=theirs=set")
			had(s)
			s.Write(appStep, object("ConfigMap", "app", "", after))
			s.Step(0, "plan", "--to", "v1.1.1", "--diff").Says("-  skipAuth: set", "keeps .data.theirs, which").Omits("adopted")
			s.Step(0, "upgrade", "--to", "v1.1.1")
			harness.Equal(t, "the data", field(s, "configmap/app", ".data"), `{"level":"info","theirs":"set"}`)
		})
	}
}

func TestAnInjectedFieldGoesWithItsParent(t *testing.T) {
	s := manifests(t)
	crd := "crd/" + gadgetsName(s)
	s.Write(appStep, gadgetCRD(s, withSize)+
		"  conversion: {strategy: Webhook, webhook: {conversionReviewVersions: [v1], clientConfig: {service: {namespace: a, name: a}}}}\n")
	s.Step(0, "upgrade", "--to", "v1.1")
	bundle, err := json.Marshal(server.Config.CAData)
	harness.Must(t, err)
	s.Kubectl("patch", crd, "--field-manager=injector", "--type=merge", "-p",
		`{"metadata": {"labels": {"injected": "set"}}, "spec": {"conversion": {"webhook": {"clientConfig": {"caBundle": `+string(bundle)+`}}}}}`)
	s.Write(appStep, gadgetCRD(s, withSize))
	s.Step(0, "plan", "--to", "v1.1.1", "--diff").Omits("would fail")
	s.Step(0, "upgrade", "--to", "v1.1.1")
	harness.Equal(t, "what is left", field(s, crd, ".spec.conversion} {.metadata.labels.injected"), `{"strategy":"None"} set`)
}

func TestAScaleDownKeepsAStatefulSetsClaims(t *testing.T) {
	s := manifests(t)
	set := func(policy string) string {
		return strings.Replace(web("replicas: 2,"+policy, "", "image: a,"), "Deployment", "StatefulSet", 1)
	}
	const deleting = "persistentVolumeClaimRetentionPolicy: {whenScaled: Delete},"
	scaleTo := func(count string) string {
		return "# step: no-wait\n" + action("Scale", "objects: [{kind: sts, name: web}], replicas: "+count)
	}
	state := func() string {
		return field(s, "statefulset/web", ".spec.replicas} {.spec.persistentVolumeClaimRetentionPolicy.whenScaled")
	}
	s.Write(appStep, set(deleting))
	s.Step(0, "upgrade", "--to", "v1.1")

	s.Write("upgrades/v1.2/migrate/10-stop.yaml", scaleTo("1")+scaleTo("0")[len("# step: no-wait\n"):])
	s.Scripts("v1.2/migrate/20-work.sh")
	s.Write("fail-20-work.sh", "")
	s.Write("upgrades/v1.2/migrate/30-start.yaml", scaleTo("previous"))
	s.Write("upgrades/v1.2/apply/10-app.yaml", set(deleting))
	s.Step(1, "upgrade", "--to", "v1.2").Says("its claims are kept")
	harness.Equal(t, "while it is down", state(), "0 Retain")
	s.Remove("fail-20-work.sh")
	s.Step(0, "migrate")
	harness.Equal(t, "once it is back", state(), "2 Delete")
	s.Step(0, "upgrade")

	s.Write("upgrades/v1.3/apply/10-app.yaml", set(""))
	s.Step(0, "upgrade", "--to", "v1.3")
	harness.Equal(t, "once the manifest has dropped the policy", state(), "2 Retain")
}
