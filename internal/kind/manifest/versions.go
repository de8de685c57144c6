package manifest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/step-upgrade/step/internal/kube"
)

const versionInfix = "-ver-"

var errNoVersion = errors.New("has no version in the cluster; apply it in this step or an earlier one")

// liveVersion is one <name>-ver-N in the cluster.
type liveVersion struct {
	*metav1.PartialObjectMetadata
	number int
}

type listKey struct {
	resource  kube.Resource
	namespace string
}

// versionCache lists each kind and namespace once for a step, and remembers what the step has made since.
type versionCache struct {
	*kube.Client
	mu     sync.Mutex
	listed map[listKey][]metav1.PartialObjectMetadata
	chosen map[identity]string
}

func newVersionCache(c *kube.Client) *versionCache {
	return &versionCache{Client: c, listed: map[listKey][]metav1.PartialObjectMetadata{}, chosen: map[identity]string{}}
}

// live lists an object's versions, newest first.
func (v *versionCache) live(ctx context.Context, o *Object) ([]liveVersion, error) {
	r, err := v.Resource(ctx, o.GroupVersionKind())
	if err != nil {
		return nil, err
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	key := listKey{resource: r, namespace: r.Scope(o.GetNamespace())}
	if _, known := v.listed[key]; !known {
		items, err := v.ListMetadata(ctx, r, key.namespace, "")
		if err != nil {
			return nil, err
		}
		v.listed[key] = items
	}
	var versions []liveVersion
	for i, item := range v.listed[key] {
		suffix, found := strings.CutPrefix(item.Name, o.GetName()+versionInfix)
		if number, err := strconv.Atoi(suffix); found && err == nil && number > 0 {
			versions = append(versions, liveVersion{PartialObjectMetadata: &v.listed[key][i], number: number})
		}
	}
	slices.SortFunc(versions, func(a, b liveVersion) int { return cmp.Compare(b.number, a.number) })
	return versions, nil
}

func (v *versionCache) choose(o *Object, name string) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.chosen[o.identity()] = name
}

// current is the name at which references to a versioned object point.
func (v *versionCache) current(ctx context.Context, o *Object) (string, error) {
	v.mu.Lock()
	name := v.chosen[o.identity()]
	v.mu.Unlock()
	if name != "" {
		return name, nil
	}
	versions, err := v.live(ctx, o)
	if i := slices.IndexFunc(versions, func(v liveVersion) bool { return v.DeletionTimestamp == nil }); i >= 0 {
		return versions[i].Name, nil
	}
	return "", cmp.Or(err, errNoVersion)
}

// resolveVersions points want's references at current versions and, if it is versioned, names its own.
func (p *pass) resolveVersions(ctx context.Context, out *Outcome, want *unstructured.Unstructured) error {
	o := out.object
	var toSelf []reference
	for _, ref := range p.references(want, p.versioned) {
		if ref.to.identity() == o.identity() {
			toSelf = append(toSelf, ref)
			continue
		}
		name, err := p.versions.current(ctx, ref.to)
		if err != nil {
			return fmt.Errorf("refers to %s %s: %w", ref.to.GetKind(), ref.to.GetName(), err)
		}
		ref.set(name)
	}
	if !o.policy.versioned {
		return nil
	}

	versions, err := p.versions.live(ctx, o)
	if err != nil {
		return err
	}
	// The hash covers the references, so a new version of what it refers to is a change.
	wanted, number := hash(want), 1
	out.Change = Versioned
	if len(versions) > 0 {
		newest := versions[0]
		// A Job that this upgrade has started keeps its name, so that a resume finds it.
		started := kindOf(want) == kindJob && newest.Annotations[kube.RunStamp] == p.Run
		if number = newest.number + 1; started || (newest.Annotations[kube.HashStamp] == wanted && newest.DeletionTimestamp == nil && !p.aged(o, newest)) {
			number, out.Change = newest.number, ""
		} else if p.forecasts() {
			if out.before, err = kube.Get(ctx, out.api, newest.Name); err != nil {
				return err
			}
		}
	}
	want.SetName(o.GetName() + versionInfix + strconv.Itoa(number))
	annotate(want, kube.HashStamp, wanted)
	for _, ref := range toSelf {
		ref.set(want.GetName())
	}
	p.versions.choose(o, want.GetName())
	return nil
}
