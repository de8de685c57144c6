package apiserver_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/step-upgrade/step/test/harness"
)

const oldStep, newStep = "upgrades/v1.1/apply/10-app.yaml", "upgrades/v1.2/apply/10-app.yaml"

// dropping is a site that prunes, and has applied some objects in v1.1 that v1.2 no longer has. Both have the ConfigMap app.
func dropping(t *testing.T, objects func(s *harness.Site) string) *harness.Site {
	s := manifests(t)
	s.Write("upgrades/step.yaml", s.Read("upgrades/step.yaml")+"prune: true\n")
	s.Write(oldStep, "# step: no-wait\n"+labelled("app", "")+objects(s))
	s.Write(newStep, labelled("app", ""))
	s.Step(0, "upgrade", "--to", "v1.1")
	return s
}

func just(objects string) func(*harness.Site) string {
	return func(*harness.Site) string { return objects }
}

func TestADroppedObjectGoesOnlyOnceApplyHasSucceeded(t *testing.T) {
	s := dropping(t, just(labelled("old", "app: x")))
	applyAs(s, labelled("child", "app: x"))
	s.Scripts("v1.2/apply/20-check.sh")
	s.Step(0, "plan", "--to", "v1.2").Says("NO LONGER IN THE MANIFESTS", "ConfigMap "+s.Namespace+"/old    delete")
	s.Step(0, "plan", "--to", "v1.2", "-o", "json").Says(`"dropped"`, `"name": "old"`, `"action": "delete"`)
	s.Write("fail-20-check.sh", "")
	s.Step(1, "upgrade", "--to", "v1.2").Says("/old has left the manifests, and is deleted once apply/ has succeeded")
	harness.Equal(t, "ConfigMaps after a failure", versions(s), "app child old")
	s.Remove("fail-20-check.sh")
	s.Step(0, "upgrade").Says("/old: deleted")
	harness.Equal(t, "ConfigMaps", versions(s), "app child")
}

func TestWithoutPruneADroppedObjectIsOnlyNamed(t *testing.T) {
	s := dropping(t, just(labelled("old", "")))
	settings := s.Read("upgrades/step.yaml")
	s.Write("upgrades/step.yaml", strings.Replace(settings, "prune: true", "", 1))
	s.Step(0, "plan", "--to", "v1.2").Says("/old    keep", "prune: true")
	s.Step(0, "upgrade", "--to", "v1.2").Says("/old has left the manifests, and is kept")
	harness.Equal(t, "ConfigMaps", versions(s), "app old")
	s.Write("upgrades/step.yaml", settings)
	s.Step(0, "upgrade", "--to", "v1.2.1")
	harness.Equal(t, "ConfigMaps once it prunes", versions(s), "app")
}

const claim = "---\n{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data, ownerReferences: [%s]}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}\n"

func ownerReference(s *harness.Site, name string) string {
	return fmt.Sprintf(`{"apiVersion": "v1", "kind": "ConfigMap", "name": %q, "uid": %q, "controller": true}`, name, uid(s, "configmap/"+name))
}

func TestPruningKeeps(t *testing.T) {
	t.Parallel()
	old := just(labelled("old", "a: b"))
	for name, c := range map[string]struct {
		objects   func(*harness.Site) string
		meanwhile func(*harness.Site)
		kept, why string // with NS for the site's namespace
	}{
		"a namespace": {just(object("Namespace", "NS-more", "", "")), nil, "namespace/NS-more", "a Namespace is never pruned"},
		"a CRD":       {func(s *harness.Site) string { return storedIn(s, "v1") }, nil, "crd/notes.NS.example.com", "a CustomResourceDefinition is never pruned"},
		"a volume": {just(object("PersistentVolume", "NS", "", "spec: {accessModes: [ReadWriteOnce], capacity: {storage: 1Gi}, hostPath: {path: /data}}")), nil,
			"pv/NS", "a PersistentVolume is never pruned"},
		"a claim":         {just(fmt.Sprintf(claim, "")), nil, "pvc/data", "a PersistentVolumeClaim is never pruned"},
		"a claim's owner": {old, func(s *harness.Site) { applyAs(s, fmt.Sprintf(claim, ownerReference(s, "old"))) }, "cm/old", "it owns a volume claim"},
		"a StatefulSet that takes its claims": {just(strings.NewReplacer("Deployment", "StatefulSet", "\nspec:\n", "\nspec:\n  persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete}\n", "# step: no-wait", "").
			Replace(replicated("db", 1))), nil, "statefulset/db", "it has its volume claims deleted with it"},
		"one annotated in its manifest": {just(object("ConfigMap", "old", "keep: true", "")), nil, "cm/old", "it is annotated step.upgrade/keep"},
		"one annotated by hand":         {old, func(s *harness.Site) { s.Kubectl("annotate", "cm/old", "step.upgrade/keep=true") }, "cm/old", "it is annotated step.upgrade/keep"},
		"Helm's":                        {old, func(s *harness.Site) { s.Kubectl("annotate", "cm/old", "meta.helm.sh/release-name=shop") }, "cm/old", "the Helm release shop owns it now"},
		"another component's": {old, func(s *harness.Site) {
			s.Write("other/v1.0/apply/10-all.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: old, namespace: "+s.Namespace+"}}")
			s.Step(0, "upgrade", "--to", "v1.0", "--install", "--dir", "other", "--name", "other")
		}, "cm/old", "the component other owns it now"},
		"that of a component elsewhere": {old, func(s *harness.Site) {
			applyAs(s, labelled("old", "a: b"), "--server-side", "--field-manager=step-far")
		}, "cm/old", "the component far owns it now"},
		"a controller's": {old, func(s *harness.Site) {
			s.Kubectl("patch", "cm/old", "-p", `{"metadata": {"ownerReferences": [`+ownerReference(s, "app")+`]}}`)
		}, "cm/old", "ConfigMap app owns it now"},
		"one that was made again": {old, func(s *harness.Site) { s.Kubectl("delete", "cm/old"); applyAs(s, labelled("old", "a: b")) }, "cm/old", "someone has made it again"},
		"a skipped step's": {old, func(s *harness.Site) {
			s.Step(0, "prepare", "--to", "v1.2", "--skip", "apply/10-app.yaml", "--reason", "later")
		}, "cm/old", "apply/10-app.yaml is skipped"},
		"a renamed and skipped step's": {old, func(s *harness.Site) {
			s.Remove(newStep)
			s.Write("upgrades/v1.2/apply/20-web.yaml", "# step: from v0.1\n"+labelled("app", ""))
		}, "cm/old", "apply/20-web.yaml is skipped"},
		"a namespace's owner": {just("---\n{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: NS}}\n"), func(s *harness.Site) {
			s.Kubectl("patch", "namespace", s.Namespace, "-p", fmt.Sprintf(`{"metadata": {"ownerReferences": [{"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "name": %q, "uid": %q}]}}`,
				s.Namespace, field(s, "clusterrole/"+s.Namespace, ".metadata.uid")))
		}, "clusterrole/NS", "it owns a volume claim, a volume or a namespace"},
		"all, beside a skipped chart": {old, func(s *harness.Site) {
			s.Write("upgrades/v1.2/apply/20-chart.yaml", "# step: from v0.1\n"+helmStep(""))
		}, "cm/old", "nothing is pruned while apply/20-chart.yaml is skipped"},
		"all, beside an empty step": {old, func(s *harness.Site) { s.Write("upgrades/v1.2/apply/20-generated.yaml", "# step: no-preflight\n") }, "cm/old", "nothing is pruned while apply/20-generated.yaml has no object"},
		"all, without a manifest":   {old, func(s *harness.Site) { s.Remove(newStep); s.Scripts("v1.2/apply/10-app.sh") }, "cm/app", "nothing is pruned while apply/ has no manifest"},
	} {
		t.Run(name, func(t *testing.T) {
			s := dropping(t, func(s *harness.Site) string { return strings.ReplaceAll(c.objects(s), "NS", s.Namespace) })
			if c.meanwhile != nil {
				c.meanwhile(s)
			}
			s.Step(0, "plan", "--to", "v1.2").Says("keep    " + c.why)
			s.Step(0, "upgrade", "--to", "v1.2").Says("is kept: " + c.why)
			harness.Equal(t, "its deletion", field(s, strings.ReplaceAll(c.kept, "NS", s.Namespace), ".metadata.deletionTimestamp"), "")
		})
	}
}

func TestWhatIsNoDrop(t *testing.T) {
	const scaler = "---\n{apiVersion: autoscaling/%s, kind: HorizontalPodAutoscaler, metadata: {name: web}, spec: {maxReplicas: 2, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}}}\n"
	const role = "---\n{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: %s, namespace: %s}}\n"
	s := dropping(t, func(s *harness.Site) string {
		definition, widget := widgets(s, "")
		return fmt.Sprintf(scaler, "v1") + fmt.Sprintf(role, s.Namespace, "one") + labelled("moved", "") + definition + widget
	})
	s.Kubectl("delete", "crd", "gadgets."+s.Namespace+".example.com")
	s.Write("upgrades/v1.2/apply/20-more.yaml", "# step: no-wait\n"+fmt.Sprintf(scaler, "v2")+fmt.Sprintf(role, s.Namespace, "two")+labelled("moved", ""))
	s.Step(0, "upgrade", "--to", "v1.2").Omits("left the manifests", "deleted")
	s.Kubectl("get", "hpa/web", "cm/moved", "clusterrole/"+s.Namespace)
	harness.Equal(t, "whether the kind that is gone is listed", strings.Contains(field(s, "cm/step-default.inventory-0", ".data"), "Gadget"), false)
}

func TestPruningSurvivesAKill(t *testing.T) {
	eachKill(t, func(s *harness.Site) {
		s.Write("upgrades/v1.0/apply/10-app.yaml", replicated("web", 1)+labelled("a", "")+labelled("b", "")+object("ConfigMap", "c", "versioned: true", "data: {a: b}")+labelled("app", ""))
		s.Step(0, "upgrade", "--to", "v1.0", "--install")
		s.Write(oldStep, labelled("app", "")+labelled("new", "a: b"))
	}, func(s *harness.Site) {
		harness.Equal(s.T, "ConfigMaps", versions(s), "app new")
		harness.Equal(s.T, "Deployments", s.Kubectl("get", "deployments", "-o", "name"), "")
		listed := field(s, "cm/step-default.inventory-0", ".data.objects")
		harness.Contains(s.T, listed, uid(s, "cm/app"), uid(s, "cm/new"))
		harness.Equal(s.T, "the inventory's lines", strings.Count(listed, "\n"), 3)
	})
}

func TestADroppedVersionedObjectLosesItsUnusedVersions(t *testing.T) {
	s := dropping(t, just(object("ConfigMap", "conf", "versioned: true", "data: {a: one}")))
	s.Write(oldStep, labelled("app", "")+object("ConfigMap", "conf", "versioned: true", "data: {a: two}"))
	s.Step(0, "upgrade", "--to", "v1.1.1")
	applyAs(s, deployment("someone-elses", "conf-ver-1"))
	s.Step(0, "upgrade", "--to", "v1.2").Says("conf-ver-1 has left the manifests, and is kept: Deployment")
	harness.Equal(t, "ConfigMaps", versions(s), "app conf-ver-1")
	s.Kubectl("delete", "deployment/someone-elses")
	s.Step(0, "upgrade", "--to", "v1.2.1")
	harness.Equal(t, "ConfigMaps at the next upgrade", versions(s), "app")
}

func TestAFinalizerHoldsTheVersionBack(t *testing.T) {
	s := dropping(t, just(labelled("old, finalizers: [example.com/hold]", "")))
	settings := s.Read("upgrades/step.yaml")
	setTimeout := func(timeout string) { s.Write("upgrades/step.yaml", settings+"defaults: {timeout: "+timeout+"}\n") }
	s.TimesOut(setTimeout, "it has the finalizer example.com/hold", "upgrade", "--to", "v1.2").Says("pruning: timed out")
	setTimeout(harness.Patience.String())
	harness.Equal(t, "the version", s.Status().Applied, "v1.1.0")
	s.Kubectl("annotate", "cm/old", "step.upgrade/keep=true")
	s.Step(0, "upgrade").Says("Ran 0 steps")
}

func TestTheInventoryIsSeeded(t *testing.T) {
	t.Parallel()
	for _, by := range []string{"baseline", "the first upgrade"} {
		t.Run(by, func(t *testing.T) {
			t.Parallel()
			s := server.Site(t)
			s.Write("upgrades/step.yaml", "prune: true\nmanifestNamespace: "+s.Namespace+"\n")
			objects := labelled("app", "") + labelled("old", "")
			applyAs(s, objects)
			if by != "baseline" {
				s.Step(0, "baseline", "v1.1")
			}
			s.Write(oldStep, objects+labelled("later", ""))
			s.Step(0, "baseline", "v1.1")
			if by == "baseline" {
				s.Remove(oldStep)
				applyAs(s, labelled("later", ""))
			}
			s.Write(newStep, labelled("app", ""))
			s.Step(0, "upgrade", "--to", "v1.2")
			harness.Equal(t, "ConfigMaps", versions(s), map[bool]string{true: "app later", false: "app"}[by == "baseline"])
		})
	}
}

func TestTheInventoryFollows(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		meanwhile func(*harness.Site)
		left      string
	}{
		"a sync that makes an object again": {func(s *harness.Site) { s.Kubectl("delete", "cm/old"); s.Step(0, "sync") }, "app"},
		"an upgrade that is aborted": {func(s *harness.Site) {
			s.Write(oldStep, labelled("half", "a: b")+labelled("Invalid", ""))
			s.Step(1, "upgrade", "--to", "v1.1.1")
			s.Step(0, "abort", "--restored", "--reason", "not quite")
		}, "app"},
		"a record that is started afresh": {func(s *harness.Site) {
			s.Kubectl("delete", "cm/step-default")
			s.Step(0, "upgrade", "--to", "v1.2", "--install")
		}, "app old"},
		"a resume in another namespace": {func(s *harness.Site) {
			s.Scripts("v1.2/apply/20-stop.sh")
			s.Write("fail-20-stop.sh", "")
			s.Step(1, "upgrade", "--to", "v1.2")
			s.Remove("fail-20-stop.sh")
			s.Write("upgrades/step.yaml", "prune: true\nmanifestNamespace: "+server.Namespace(s.T))
			s.Step(3, "upgrade").Says("/app is gone")
			s.Step(0, "resolve", "apply/10-app.yaml", "--accept", "--reason", "it is in the old namespace")
		}, "app old"},
	} {
		t.Run(name, func(t *testing.T) {
			s := dropping(t, just(labelled("old", "")))
			c.meanwhile(s)
			s.Step(0, "upgrade", "--to", "v1.2")
			harness.Equal(t, "ConfigMaps", versions(s), c.left)
		})
	}
}

func TestOnlyPruningNeedsTheInventory(t *testing.T) {
	s := manifests(t)
	s.Write(oldStep, labelled("app", ""))
	server.Intercept(s, func(w http.ResponseWriter, r *http.Request) bool {
		if strings.Contains(r.URL.Path, ".inventory-") {
			w.WriteHeader(http.StatusForbidden)
		}
		return strings.Contains(r.URL.Path, ".inventory-")
	})
	harness.Equal(t, "the warnings", strings.Count(s.Step(0, "upgrade", "--to", "v1.1").Stderr, "the inventory could not be kept"), 1)
	s.Write("upgrades/step.yaml", s.Read("upgrades/step.yaml")+"prune: true\n")
	s.Step(1, "upgrade", "--to", "v1.1.1").Says("pruning: ", "No step was run")
}

func TestAnInventoryOfSeveralPages(t *testing.T) {
	const count = 1200
	s := server.Site(t)
	state := "--state-file=" + s.Path("state.json")
	for _, flags := range [][]string{nil, {state, "--context=test"}} {
		var all strings.Builder
		for i := range count {
			all.WriteString(labelled(fmt.Sprintf("%s%d", strings.Repeat("x", 240), i), ""))
		}
		s.Write("upgrades/step.yaml", "prune: true\nmanifestNamespace: "+s.Namespace+"\n")
		s.Write(oldStep, all.String())
		s.Write(newStep, labelled("app", ""))
		s.Step(0, append(flags, "upgrade", "--to", "v1.1", "--install")...)
		if flags == nil {
			s.Kubectl("get", "cm/step-default.inventory-1")
		}
		s.Step(0, append(flags, "upgrade", "--to", "v1.2")...).Says("1200 objects have left the manifests", "1200 of 1200 objects deleted")
		harness.Equal(t, "ConfigMaps", versions(s), "app")
	}
}
