//go:build e2e

package e2e_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/step-upgrade/step/test/harness"
)

// mostAtOnce is how many clusters' scripts have run at the same time, by the times that they noted.
func mostAtOnce(t *testing.T, clusters []*place) (most int) {
	spans := make([]struct{ from, to int64 }, len(clusters))
	for i, cluster := range clusters {
		_, err := fmt.Sscan(cluster.Kubectl("get", "configmap/span", "-o", "jsonpath={.data.span}"), &spans[i].from, &spans[i].to)
		harness.Must(t, err)
	}
	for _, one := range spans {
		running := 0
		for _, other := range spans {
			if other.from <= one.from && one.from < other.to {
				running++
			}
		}
		most = max(most, running)
	}
	return most
}

func TestAFleetUnderAQuotaUpgradesTwoClustersAtOnce(t *testing.T) {
	p := newNamespace(t)
	p.Write("upgrades/v1.1/migrate/1-schema.sh", strings.Replace(script, "\n", "\nfrom=$(date +%s%N)\n", 1)+
		`kubectl -n "$NS" create configmap span --from-literal "span=$from $(date +%s%N)"`)
	clusters, workspaces := p.clusters("a=v1.0", "b=v1.0", "c=v1.0", "d=v1.0", "e=v1.0", "f=v1.0")
	setUp := harness.BlockUnder(t, "docs/tekton-fleets.md", "A few clusters at a time", "sh")
	p.With("STEP_NAMESPACE="+p.Namespace).Shell(0, strings.NewReplacer(" fleet ", " "+p.Namespace+" ", "registry.example.com/step:v0.1.0", image()).Replace(setUp))
	harness.Slowly(t, "the quota to take effect", func() bool { return p.Kubectl("get", "quota", "-o", "jsonpath={.items[0].status.hard.pods}") == "2" })

	rest := clusters[2:]
	for _, cluster := range rest {
		cluster.set("hold-1-schema")
	}
	started := func() []*place {
		return slices.DeleteFunc(slices.Clone(rest), func(cluster *place) bool { return cluster.attempts() == nil })
	}
	// Any change to a TaskRun has Tekton try its pod again, without the minute's wait.
	hurry := func() { p.Kubectl("annotate", "taskruns", "--all", "--overwrite", "hurried="+time.Now().String()) }

	run := p.start("step-fleet", workspaces, "to=v1.1", "canaries=[a b]", "contexts=[c d e f]", "at-once=2")
	harness.Slowly(t, "the quota to hold a pod back", func() bool {
		return strings.Contains(p.Kubectl("get", "taskruns", "-o", "jsonpath={.items[*].status.conditions[0].reason}"), "ExceededResourceQuota")
	})
	harness.Slowly(t, "two clusters to start", func() bool { hurry(); return len(started()) >= 2 })

	// This is the write that Kubernetes makes when its count misses a pod that it has just admitted.
	harness.Slowly(t, "a third pod to wait for its turn", func() bool {
		p.Kubectl("patch", "quota/two-at-a-time", "--subresource=status", "--type=merge", "-p", `{"status":{"used":{"pods":"1"}}}`)
		hurry()
		return len(started()) > 2 || strings.Contains(p.logs(run), "waiting for a free slot, as at-once is 2; pods at work: "+run)
	})
	first := started()
	harness.Equal(t, "the clusters at work", len(first), 2)

	first[0].unset("hold-1-schema")
	harness.Slowly(t, "the turn to pass on", func() bool { return len(started()) > 2 })
	for _, cluster := range rest {
		cluster.Kubectl("delete", "configmap", "hold-1-schema", "--ignore-not-found")
	}
	p.ends(run, true)
	harness.Equal(t, "the most clusters at once", mostAtOnce(t, clusters), 2)
	for _, cluster := range clusters {
		cluster.ran("1-schema-1")
	}
	harness.Contains(t, p.Kubectl("get", "pipelinerun", run, "-o", "jsonpath={.status.childReferences[*].displayName}"), "canary a", "upgrade f")

	p.Kubectl("delete", "pipelinerun", run)
	harness.Slowly(t, "the turns to go with the run", func() bool { return p.Kubectl("get", "leases", "-o", "name") == "" })
}
