//go:build e2e

package e2e_test

import (
	"regexp"
	"strings"
	"testing"

	pipelinev1 "github.com/tektoncd/pipeline/pkg/apis/pipeline/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"

	"github.com/step-upgrade/step/test/harness"
)

// clusters starts an API server for each NAME=VERSION, records that version, and puts their kubeconfig in the Secret and the file "fleet".
func (p *place) clusters(list ...string) (clusters []*place, workspaces []pipelinev1.WorkspaceBinding) {
	p.Write("upgrades/step.yaml", "env: {NS: kube-system}\nclusterName: ${STEP_CONTEXT}\n")
	fleet := api.NewConfig()
	for _, entry := range list {
		name, version, _ := strings.Cut(entry, "=")
		config := (&harness.Server{Address: hostAddress(p.t)}).StartFor(p.t).Kubeconfig(name)
		harness.Merge(fleet, config)
		cluster := &place{Site: p.With(), t: p.t}
		cluster.Namespace = "kube-system"
		cluster.UseKubeconfig(config)
		cluster.Step(0, "baseline", version)
		clusters = append(clusters, cluster)
	}
	harness.Must(p.t, clientcmd.WriteToFile(*fleet, p.Path("fleet")))
	p.Kubectl("create", "secret", "generic", "fleet", "--from-file=kubeconfig=fleet")
	return clusters, []pipelinev1.WorkspaceBinding{p.tree(), {Name: "kubeconfig", Secret: &corev1.SecretVolumeSource{SecretName: "fleet"}}}
}

func (p *place) fleet(versions ...string) (canary, east, west *place, workspaces []pipelinev1.WorkspaceBinding) {
	clusters, workspaces := p.clusters("canary="+versions[0], "east="+versions[1], "west="+versions[2])
	return clusters[0], clusters[1], clusters[2], workspaces
}

func TestAFleetAtDifferentReleasesEndsAtOne(t *testing.T) {
	p := newPlace(t, "v1.1/migrate/1-one.sh", "v1.2/migrate/2-two.sh", "v1.3/migrate/3-three.sh")
	canary, east, west, workspaces := p.fleet("v1.2", "v1.0", "v1.1.4")
	p.ends(p.start("step-fleet", workspaces, "to=v1.3", "through=true", "canaries=[canary]", "contexts=[east west]"), true)
	canary.ran("3-three-1")
	east.ran("1-one-1", "2-two-1", "3-three-1")
	west.ran("2-two-1", "3-three-1")
	for _, cluster := range []*place{canary, east, west} {
		harness.Equal(t, "a version", cluster.recordField(".data.version"), "v1.3.0")
	}
}

func TestFleet(t *testing.T) {
	p := newPlace(t, "v1.1/migrate/1-schema.sh")
	p.Write("upgrades/v1.1/apply/2-app.sh", strings.Replace(script, "\n", "\n# step: approve it looks well\n", 1))
	canary, east, west, workspaces := p.fleet("v1.0", "v1.0", "v1.0")
	for _, cluster := range []*place{canary, east} {
		cluster.Step(0, "prepare", "--to", "v1.1")
		cluster.Step(0, "approve", "--reason", "seen")
	}

	canary.set("fail-1-schema")
	east.set("fail-1-schema")
	run := p.start("step-fleet", workspaces, "to=v1.1", "canaries=[canary]", "contexts=[east west]", "wait=0s")
	harness.Equal(t, "the failed steps", p.ends(run, false)["failed-step"], "canary: migrate/1-schema.sh")
	canary.ran("1-schema-1")
	east.ran()
	west.ran()

	canary.unset("fail-1-schema")
	p.Step(1, "rerun", p.Namespace+"/"+run, "--follow").Says("did not finish 2 of 3 clusters:\n  east: failed; stopped at migrate/1-schema.sh\n  west: held; approval: ")
	west.Step(0, "approve", "--reason", "seen")
	p.Step(0, "upgrade", "--kubeconfig", "fleet", "--context", "west")
	canary.ran("1-schema-2", "2-app-1")
	east.ran("1-schema-1")
	west.ran("1-schema-1", "2-app-1")
	table := p.Step(0, "status", "--all-contexts", "--kubeconfig", "fleet").Stdout
	if !regexp.MustCompile(`canary .* current .*\neast .* partial .* stopped at migrate/1-schema.sh\nwest .* current`).MatchString(table) {
		t.Fatal(table)
	}

	cronJob := strings.NewReplacer("localhost/step:dev", image(), "1h", "1s", "  schedule:", "  suspend: true\n  schedule:").Replace(p.Read("examples/on-call/cronjob.yaml"))
	p.Write("cronjob.yaml", cronJob)
	p.Kubectl("apply", "-f", "cronjob.yaml")
	p.Kubectl("create", "job", "check", "--from", "cronjob/step-check")
	p.Kubectl("wait", "job/check", "--for", "condition=Failed", "--timeout", "5m")
	harness.Contains(t, p.Kubectl("logs", "job/check"), "the check failed for east.")

	// The failed cluster's record names the run, which lives in another cluster.
	east.unset("fail-1-schema")
	before := west.recordField(".metadata.resourceVersion")
	p.Shell(0, `step rerun --follow --kubeconfig fleet --context east --tekton-kubeconfig "$KUBECONFIG"`)
	canary.ran()
	east.ran("1-schema-2", "2-app-1")
	west.ran()
	harness.Equal(t, "west's resourceVersion", west.recordField(".metadata.resourceVersion"), before)

	// A run without canaries must not pass for one that upgraded the fleet.
	p.ends(p.start("step-fleet", workspaces, "to=v1.1", "canaries=[]", "contexts=[west]"), false)
	// Nor must one whose canary is blank, as from a variable that was not set.
	run = p.start("step-fleet", workspaces, "to=v1.1", "canaries=['' canary]", "contexts=[west]")
	p.ends(run, false)
	harness.Contains(t, p.logs(run), "blank entry")
	// One with nothing but canaries must not hang.
	run = p.start("step-fleet", workspaces, "to=v1.1", "canaries=[canary]", "contexts=[]")
	p.ends(run, false)
	harness.Contains(t, p.Kubectl("get", "pipelinerun", run, "-o", "jsonpath={.status.conditions[0]}"), "ParamArrayIndexingInvalid", "params.contexts[0]")
}
