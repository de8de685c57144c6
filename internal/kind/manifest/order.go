package manifest

import (
	"context"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/step-upgrade/step/internal/clock"
	"github.com/step-upgrade/step/internal/kube"
	"github.com/step-upgrade/step/internal/steps"
)

// group is an object's place in its step. No object shares one with an object that it needs, or that would block it.
type group int

const (
	containers group = iota // what others live in
	rules                   // what governs pods, and what bindings and claims name
	inputs                  // what pods read as they start, and their rights
	claims
	others
	oneOffs
	interceptors // what would lock out the workloads that serve it
	intercepted  // what has to pass through those
	blocked      // what waits for a versioned object
)

// admissionLag is how long the API server is given to start calling a new webhook.
const admissionLag = time.Second

func groupOf(u *unstructured.Unstructured) group {
	if isCustom(u) {
		return others
	}
	switch u.GetKind() {
	case "Namespace", "CustomResourceDefinition":
		return containers
	case "NetworkPolicy", "ResourceQuota", "LimitRange", "PodDisruptionBudget", "PodSecurityPolicy", "ServiceAccount", "Role", "ClusterRole",
		"StorageClass", "VolumeAttributesClass", "PriorityClass", "RuntimeClass", "IngressClass", "DeviceClass", "CSIDriver",
		"PriorityLevelConfiguration", "ValidatingAdmissionPolicy", "MutatingAdmissionPolicy":
		return rules
	case "ConfigMap", "Secret", "RoleBinding", "ClusterRoleBinding", "PersistentVolume", "Service", "Endpoints", "EndpointSlice":
		return inputs
	case "PersistentVolumeClaim", "ResourceClaim", "ResourceClaimTemplate":
		return claims
	case "Job", "Pod":
		return oneOffs
	case "MutatingWebhookConfiguration", "ValidatingWebhookConfiguration", "APIService", "ValidatingAdmissionPolicyBinding", "MutatingAdmissionPolicyBinding":
		return interceptors
	case "Ingress":
		return intercepted // Its controller's webhook may be in the step, and no workload needs it to start.
	}
	return others
}

// backend is a Service that some kinds have to pass through to be written, by a webhook or an APIService of the step.
type backend struct {
	groups, resources []string
	service           kube.Ref
}

type backends []backend

func backendsIn(objects []*Object) (b backends) {
	add := func(config fields, groups, resources []string) {
		b = append(b, backend{groups, resources, kube.Ref{Kind: string(kindService), Namespace: kube.Text(config, "service", "namespace"), Name: kube.Text(config, "service", "name")}})
	}
	texts := func(rule fields, name string) []string {
		list, _, _ := unstructured.NestedStringSlice(rule, name)
		return list
	}
	for _, o := range objects {
		switch spec, _ := o.Object["spec"].(fields); kindOf(o.Unstructured) {
		case kindAPIService:
			add(spec, []string{kube.Text(spec, "group")}, []string{"*"})
		case kindDefinition:
			for _, config := range mapsAt(spec, "conversion.webhook.clientConfig") {
				add(config, []string{kube.Text(spec, "group")}, []string{kube.Text(spec, "names", "kind")})
			}
		case kindMutatingHooks, kindValidatingHooks:
			for _, hook := range mapsAt(o.Object, "webhooks") {
				config, _ := hook["clientConfig"].(fields)
				for _, rule := range mapsAt(hook, "rules") {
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
func (b backends) of(o *Object) (services []kube.Ref) {
	kind := o.GroupVersionKind().GroupKind()
	for _, one := range b {
		if slices.Contains(one.groups, kind.Group) && slices.ContainsFunc(one.resources, func(r string) bool { return r == "*" || r == "*/*" || steps.KindName(r).Matches(kind) }) {
			services = append(services, one.service)
		}
	}
	return services
}

// nextWave takes the objects of the first group that wait for no versioned object.
func (p *pass) nextWave(objects []*Object) (first group, wave, rest []*Object) {
	if p.Chart != nil {
		wave, rest = sameKind(objects)
		return containers, wave, rest
	}
	waiting := map[identity]bool{}
	for _, o := range objects {
		if o.policy.versioned {
			waiting[o.identity()] = true
		}
	}
	groups := make([]group, len(objects))
	for i, o := range objects {
		if groups[i] = groupOf(o.Unstructured); isCustom(o.Unstructured) && p.backends.of(o) != nil {
			groups[i] = intercepted
		}
		for _, ref := range p.references(o.Unstructured, p.versioned) {
			if waiting[ref.to.identity()] && ref.to.identity() != o.identity() {
				groups[i] = blocked
			}
		}
	}
	first = slices.Min(groups)
	for i, o := range objects {
		if groups[i] == first && first != blocked {
			wave = append(wave, o)
		} else {
			rest = append(rest, o)
		}
	}
	return first, wave, rest
}

// awaitBackends waits for the workloads that serve the webhooks through which a wave has to pass. A webhook
// that fails open would else be passed over in silence.
func (p *pass) awaitBackends(ctx context.Context, wave []*Object, applied []*Outcome) {
	services := map[kube.Ref]bool{}
	for _, o := range wave {
		for _, service := range p.backends.of(o) {
			services[service] = true
		}
	}
	if len(services) == 0 {
		return
	}
	var serving []*Outcome
	for _, service := range applied {
		if !services[service.Ref] {
			continue
		}
		selector, _, _ := unstructured.NestedStringMap(service.object.Object, "spec", "selector")
		for _, o := range applied {
			w, runsPods := workloadOf(o.object.Unstructured)
			podLabels, _, _ := unstructured.NestedStringMap(o.object.Object, strings.Split(strings.TrimSuffix(w.podSpec, "spec")+"metadata.labels", ".")...)
			if runsPods && len(selector) > 0 && o.Ref.Namespace == service.Ref.Namespace && labels.SelectorFromSet(selector).Matches(labels.Set(podLabels)) && !slices.Contains(serving, o) {
				serving = append(serving, o)
			}
		}
	}
	if !p.Step.Options.NoWait {
		p.await(ctx, serving)
	}
	_ = clock.Sleep(ctx, admissionLag)
}

// DeletionRank orders the deletion of kinds: the reverse of applying them, but with custom resources first, whose finalizers need their operators.
func DeletionRank(kind schema.GroupKind) int {
	if !kube.BuiltInGroup(kind.Group) {
		return 0
	}
	u := &unstructured.Unstructured{}
	u.SetGroupVersionKind(kind.WithVersion("v1"))
	return int(blocked - groupOf(u))
}
