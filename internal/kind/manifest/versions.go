package manifest

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/step-upgrade/step/internal/change"
	"github.com/step-upgrade/step/internal/kube"
	"github.com/step-upgrade/step/internal/kube/apply"
	"github.com/step-upgrade/step/internal/kube/object"
)

const versionInfix = "-ver-"

var errNoVersion = fmt.Errorf("has no version in the cluster; %w", apply.ErrNotYet)

// version is one <name>-ver-N in the cluster.
type version struct {
	kube.Live
	number int
}

// versionCache lists each kind and namespace once for a step, and remembers what the step has made since.
type versionCache struct {
	client *kube.Client
	mu     sync.Mutex
	listed map[kube.Key][]kube.Live // by their keys without a name
	chosen map[kube.ID]string
}

func newVersionCache(c *kube.Client) *versionCache {
	return &versionCache{client: c, listed: map[kube.Key][]kube.Live{}, chosen: map[kube.ID]string{}}
}

// of lists an object's versions, newest first.
func (v *versionCache) of(ctx context.Context, o *object.Object) ([]version, error) {
	r, err := v.client.Resource(ctx, o.GroupVersionKind())
	if err != nil {
		return nil, err
	}
	return v.at(ctx, r.Key(o.GetNamespace(), o.GetName()))
}

func (v *versionCache) at(ctx context.Context, key kube.Key) ([]version, error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	all := key.Resource.Key(key.Namespace, "")
	if _, known := v.listed[all]; !known {
		items, err := v.client.ListMetadata(ctx, key.Resource, key.Namespace, "")
		if err != nil {
			return nil, err
		}
		v.listed[all] = items
	}
	var versions []version
	for _, item := range v.listed[all] {
		suffix, found := strings.CutPrefix(item.Name, key.Name+versionInfix)
		if number, err := strconv.Atoi(suffix); found && err == nil && number > 0 {
			versions = append(versions, version{Live: item, number: number})
		}
	}
	slices.SortFunc(versions, func(a, b version) int { return cmp.Compare(b.number, a.number) })
	return versions, nil
}

func (v *versionCache) choose(o *object.Object, name string) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.chosen[o.ID()] = name
}

// current is the name at which references to a versioned object point.
func (v *versionCache) current(ctx context.Context, o *object.Object) (string, error) {
	v.mu.Lock()
	name := v.chosen[o.ID()]
	v.mu.Unlock()
	if name != "" {
		return name, nil
	}
	versions, err := v.of(ctx, o)
	if i := slices.IndexFunc(versions, func(v version) bool { return v.DeletionTimestamp == nil }); i >= 0 {
		return versions[i].Name, nil
	}
	return "", cmp.Or(err, errNoVersion)
}

// Prepare points want's references at current versions and, if it is versioned, names its own.
func (r *rollout) Prepare(ctx context.Context, out *apply.Outcome, want *unstructured.Unstructured) error {
	o := out.Object
	var toSelf []reference
	for _, ref := range r.references(want, r.versioned) {
		if ref.to.ID() == o.ID() {
			toSelf = append(toSelf, ref)
			continue
		}
		name, err := r.versions.current(ctx, ref.to)
		if err != nil {
			return fmt.Errorf("refers to %s %s: %w", ref.to.GetKind(), ref.to.GetName(), err)
		}
		ref.set(name)
	}
	if !o.Policy.Versioned {
		return nil
	}
	// The hash covers the references, so a new version of what it refers to is a change.
	hash := object.Hash(want)
	number, err := r.versionFor(ctx, out, hash)
	if err != nil {
		return err
	}
	want.SetName(o.GetName() + versionInfix + strconv.Itoa(number))
	annotate(want, kube.HashStamp, hash)
	for _, ref := range toSelf {
		ref.set(want.GetName())
	}
	r.versions.choose(o, want.GetName())
	return nil
}

// versionFor is the number of the newest version if that will do, and else the next.
func (r *rollout) versionFor(ctx context.Context, out *apply.Outcome, hash string) (int, error) {
	o := out.Object
	versions, err := r.versions.of(ctx, o)
	if err != nil || len(versions) == 0 {
		out.Verb = change.NewVersion
		return 1, err
	}
	newest := versions[0]
	// A Job that this upgrade has started keeps its name, so that a resume finds it.
	started := isJob(o) && newest.Annotations[kube.RunStamp] == r.stamp
	fresh := newest.Annotations[kube.HashStamp] == hash && newest.DeletionTimestamp == nil && !r.aged(o, newest)
	if started || fresh {
		return newest.number, nil
	}
	out.Verb = change.NewVersion
	if r.pass.Forecasts() {
		out.Before, err = r.Session.Get(ctx, newest.Key())
	}
	return newest.number + 1, err
}
