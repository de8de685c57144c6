package manifest

import (
	"context"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/step-upgrade/step/internal/clock"
	"github.com/step-upgrade/step/internal/kube"
	"github.com/step-upgrade/step/internal/kube/apply"
	"github.com/step-upgrade/step/internal/kube/object"
	"github.com/step-upgrade/step/internal/steps"
)

// This file makes sure that a step's webhooks can answer before the objects that they judge are applied.

// admissionLag is how long the API server is given to start calling a new webhook.
const admissionLag = time.Second

// backend is a Service that some kinds have to pass through to be written, by a webhook or an APIService of the step.
type backend struct {
	groups, resources []string
	service           kube.Ref
}

type backends []backend

func backendsIn(objects []*object.Object) (b backends) {
	add := func(config fields, groups, resources []string) {
		service := kube.Ref{
			Kind:      string(object.Service),
			Namespace: kube.Text(config, "service", "namespace"),
			Name:      kube.Text(config, "service", "name"),
		}
		b = append(b, backend{groups, resources, service})
	}
	texts := func(rule fields, name string) []string {
		list, _, _ := unstructured.NestedStringSlice(rule, name)
		return list
	}
	for _, o := range objects {
		spec, _ := o.Object["spec"].(fields)
		switch o.Kind() {
		case object.APIService:
			add(spec, []string{kube.Text(spec, "group")}, []string{"*"})
		case object.Definition:
			for _, config := range kube.MapsAt(spec, "conversion.webhook.clientConfig") {
				add(config, []string{kube.Text(spec, "group")}, []string{kube.Text(spec, "names", "kind")})
			}
		case object.MutatingHooks, object.ValidatingHooks:
			for _, hook := range kube.MapsAt(o.Object, "webhooks") {
				config, _ := hook["clientConfig"].(fields)
				for _, rule := range kube.MapsAt(hook, "rules") {
					if slices.ContainsFunc(texts(rule, "operations"), func(op string) bool { return op == "*" || op == "CREATE" || op == "UPDATE" }) {
						add(config, texts(rule, "apiGroups"), texts(rule, "resources"))
					}
				}
			}
		}
	}
	return b
}

// of lists the Services that an object passes through. A webhook for every group does not count: its own workload may need that object.
func (b backends) of(o *object.Object) (services []kube.Ref) {
	kind := o.GroupVersionKind().GroupKind()
	covers := func(resource string) bool {
		return resource == "*" || resource == "*/*" || steps.KindName(resource).Matches(kind)
	}
	for _, one := range b {
		if slices.Contains(one.groups, kind.Group) && slices.ContainsFunc(one.resources, covers) {
			services = append(services, one.service)
		}
	}
	return services
}

// awaitBackends waits for the workloads that serve the webhooks through which a wave has to pass. A webhook
// that fails open would else be passed over in silence.
func (r *rollout) awaitBackends(ctx context.Context, wave []*object.Object, applied []*apply.Outcome) {
	needed := map[kube.Ref]bool{}
	for _, o := range wave {
		for _, service := range r.backends.of(o) {
			needed[service] = true
		}
	}
	if len(needed) == 0 {
		return
	}
	if !r.noWait {
		services := slices.DeleteFunc(slices.Clone(applied), func(out *apply.Outcome) bool { return !needed[out.Ref] })
		r.pass.Await(ctx, slices.DeleteFunc(slices.Clone(applied), func(out *apply.Outcome) bool {
			return !slices.ContainsFunc(services, func(service *apply.Outcome) bool { return serves(out.Object, service.Object) })
		}))
	}
	_ = clock.Sleep(ctx, admissionLag) // The pass ends if ctx has.
}

// serves reports a workload whose pods a Service selects.
func serves(o, service *object.Object) bool {
	w, runsPods := object.WorkloadOf(o.Unstructured)
	selector, _, _ := unstructured.NestedStringMap(service.Object, "spec", "selector")
	if !runsPods || len(selector) == 0 || o.GetNamespace() != service.GetNamespace() {
		return false
	}
	podLabels, _, _ := unstructured.NestedStringMap(o.Object, strings.Split(w.PodMetadata()+".labels", ".")...)
	return labels.SelectorFromSet(selector).Matches(labels.Set(podLabels))
}
