//go:build e2e

package e2e_test

import (
	"maps"
	"regexp"
	"testing"

	pipelinev1 "github.com/tektoncd/pipeline/pkg/apis/pipeline/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"

	"github.com/step-upgrade/step/test/harness"
)

// fleet starts an API server for each of the clusters canary, east and west, and records their versions in that order.
func (p *place) fleet(versions ...string) (canary, east, west *place, workspaces []pipelinev1.WorkspaceBinding) {
	p.Write("upgrades/step.yaml", "env: {NS: kube-system}\n")
	fleet, clusters := api.NewConfig(), map[string]*place{}
	for i, name := range []string{"canary", "east", "west"} {
		config := (&harness.Server{Address: hostAddress(p.t)}).StartFor(p.t).Kubeconfig(name)
		maps.Copy(fleet.Clusters, config.Clusters)
		maps.Copy(fleet.AuthInfos, config.AuthInfos)
		maps.Copy(fleet.Contexts, config.Contexts)
		clusters[name] = &place{Site: p.With(), t: p.t}
		clusters[name].Namespace = "kube-system"
		clusters[name].UseKubeconfig(config)
		clusters[name].Step(0, "baseline", versions[i])
	}
	harness.Must(p.t, clientcmd.WriteToFile(*fleet, p.Path("fleet")))
	p.Kubectl("create", "secret", "generic", "fleet", "--from-file=kubeconfig=fleet")
	return clusters["canary"], clusters["east"], clusters["west"], []pipelinev1.WorkspaceBinding{p.tree(), {Name: "kubeconfig", Secret: &corev1.SecretVolumeSource{SecretName: "fleet"}}}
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
	p := newPlace(t, "v1.1/migrate/1-schema.sh", "v1.1/apply/2-app.sh")
	canary, east, west, workspaces := p.fleet("v1.0", "v1.0", "v1.0")

	canary.set("fail-1-schema")
	east.set("fail-1-schema")
	run := p.start("step-fleet", workspaces, "to=v1.1", "canaries=[canary]", "contexts=[east west]")
	p.ends(run, false)
	canary.ran("1-schema-1")
	east.ran()
	west.ran()

	canary.unset("fail-1-schema")
	p.Step(1, "rerun", p.Namespace+"/"+run, "--follow")
	canary.ran("1-schema-2", "2-app-1")
	east.ran("1-schema-1")
	west.ran("1-schema-1", "2-app-1")
	table := p.Step(0, "status", "--all-contexts", "--kubeconfig", "fleet").Stdout
	if !regexp.MustCompile(`canary .* current .*\neast .* partial .* stopped at migrate/1-schema.sh\nwest .* current`).MatchString(table) {
		t.Fatal(table)
	}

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
}
