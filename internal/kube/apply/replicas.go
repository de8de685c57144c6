package apply

import (
	"context"
	"iter"
	"slices"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/step-upgrade/step/internal/kube"
	"github.com/step-upgrade/step/internal/kube/object"
)

// keepCount is for a workload whose manifest has left its count to an autoscaler. Dropping the field would take it to 1,
// so the count is applied as it stands, until the autoscaler first changes it and thereby owns it.
func (p *Pass) keepCount(ctx context.Context, out *Outcome, want *unstructured.Unstructured) error {
	spec, _ := want.Object["spec"].(fields)
	if !out.Key.Resource.HasScale || spec == nil || spec["replicas"] != nil {
		return nil
	}
	autoscaled, unseen := p.autoscaled(ctx, out.Ref)
	if !autoscaled && unseen == nil {
		return nil
	}
	if err := p.ReadBefore(ctx, out); err != nil || out.Before == nil {
		return err
	}
	ours := func(e metav1.ManagedFieldsEntry) bool { return p.takesFrom(e.Manager) }
	count, found, _ := unstructured.NestedInt64(out.Before.Object, "spec", "replicas")
	if !found || !fieldsWhere(out.Before, ours).Has(pathOf("spec", "replicas")) {
		return nil
	}
	spec["replicas"] = count
	if unseen != nil {
		p.Warnf("%s keeps its count of %d, as it may have an autoscaler: %v", out.Ref, count, unseen)
	}
	return nil
}

// autoscalers are the workloads that have one, of the release and of the namespaces that have been looked at.
type autoscalers struct {
	mu      sync.Mutex
	targets map[kube.Ref]bool
	listed  map[string]error
}

// autoscaled fails if the release has no autoscaler for the workload, and those of the cluster cannot be listed.
func (p *Pass) autoscaled(ctx context.Context, workload kube.Ref) (bool, error) {
	known := &p.autoscalers
	known.mu.Lock()
	defer known.mu.Unlock()
	if known.targets == nil {
		known.targets = map[kube.Ref]bool{}
		known.listed = map[string]error{}
		for _, o := range slices.AppendSeq(slices.Clone(p.objects), iter.Seq[*object.Object](p.Release)) {
			known.targets[object.ScaleTarget(o.Unstructured)] = true
		}
	}
	if known.targets[workload] {
		return true, nil
	}
	if _, listed := known.listed[workload.Namespace]; !listed {
		inCluster, err := p.List(ctx, kube.Autoscalers(), workload.Namespace, "")
		known.listed[workload.Namespace] = err
		for i := range inCluster {
			known.targets[object.ScaleTarget(&inCluster[i])] = true
		}
	}
	return known.targets[workload], known.listed[workload.Namespace]
}
