package kube

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"

	"github.com/step-upgrade/step/internal/steps"
)

// Kinds are those that a cluster served at one moment.
type Kinds struct {
	served []servedKind // the core group first, and each group's preferred version before its others
	down   map[string]bool
}

type servedKind struct {
	Resource
	names, shortNames []string
}

// Kinds asks which kinds the cluster serves. A step may change that, so the answer is not kept.
func (c *Client) Kinds(ctx context.Context) (*Kinds, error) {
	return Read(ctx, func(ctx context.Context) (*Kinds, error) { return Abandonable(ctx, c.discover) })
}

func (c *Client) discover() (*Kinds, error) {
	groups, lists, err := c.Discovery.ServerGroupsAndResources()
	failed, partly := discovery.GroupDiscoveryFailedErrorGroups(err)
	if err != nil && !partly {
		return nil, err
	}
	k := &Kinds{down: map[string]bool{}}
	for gv := range failed {
		k.down[gv.Group] = true
	}
	byVersion := map[string][]metav1.APIResource{}
	for _, list := range lists {
		byVersion[list.GroupVersion] = list.APIResources
	}
	for _, group := range groups {
		for _, v := range append([]metav1.GroupVersionForDiscovery{group.PreferredVersion}, group.Versions...) {
			for _, listed := range byVersion[v.GroupVersion] {
				if r, found := findResource(byVersion[v.GroupVersion], schema.FromAPIVersionAndKind(v.GroupVersion, listed.Kind)); found && r.Resource == listed.Name {
					k.served = append(k.served, servedKind{r, []string{listed.Name, listed.SingularName, strings.ToLower(listed.Kind)}, listed.ShortNames})
				}
			}
			delete(byVersion, v.GroupVersion)
		}
	}
	return k, nil
}

// Of finds where a kind is served, in any version. Unless its error is [ErrNotServed], objects of the kind may exist.
func (k *Kinds) Of(kind schema.GroupKind) (Resource, error) {
	if i := slices.IndexFunc(k.served, func(s servedKind) bool { return s.GroupKind() == kind }); i >= 0 {
		return k.served[i].Resource, nil
	} else if k.down[kind.Group] {
		return Resource{}, errAggregatedDown
	}
	return Resource{}, ErrNotServed
}

// MisnamedError is a name that cannot stand for a kind, whatever an earlier step does.
type MisnamedError struct{ Text string }

func (e *MisnamedError) Error() string { return e.Text }

// Named finds a kind by any name that kubectl takes. Where kubectl would pick one of several custom kinds, it refuses.
func (k *Kinds) Named(name steps.KindName) (Resource, error) {
	word, group, qualified := strings.Cut(strings.ToLower(string(name)), ".")
	candidates := slices.DeleteFunc(slices.Clone(k.served), func(s servedKind) bool {
		return qualified && !slices.Contains([]string{s.Group, s.Version + "." + s.Group, s.Version + s.Group}, group)
	})
	for _, short := range []bool{false, true} {
		var found []Resource
		for _, s := range candidates {
			if matches := slices.Contains(s.names, word) || (short && slices.Contains(s.shortNames, word)); matches && BuiltInGroup(s.Group) {
				return s.Resource, nil
			} else if matches && !slices.ContainsFunc(found, func(r Resource) bool { return r.Group == s.Group }) {
				found = append(found, s.Resource)
			}
		}
		if len(found) > 1 {
			return Resource{}, &MisnamedError{fmt.Sprintf("the kind may be %s or %s; give its group", found[0].GroupKind(), found[1].GroupKind())}
		} else if len(found) == 1 {
			return found[0], nil
		}
	}
	return Resource{}, k.explainMissing(name, word, group, candidates)
}

// explainMissing tells a kind that is gone, as its CRD may be, from a name that has a slip in it.
func (k *Kinds) explainMissing(name steps.KindName, word, group string, inGroup []servedKind) error {
	for _, s := range k.served {
		_, rest, _ := strings.Cut(group, ".")
		otherVersion := rest == s.Group && versionForm.MatchString(group)
		otherGroup := steps.IsTypo(group, s.Group) || strings.HasPrefix(s.Group, group+".") || (BuiltInGroup(s.Group) && (!strings.Contains(group, ".") || BuiltInGroup(group)))
		if group != "" && slices.Contains(s.names, word) && (otherVersion || otherGroup) {
			return &MisnamedError{fmt.Sprintf("the cluster serves no kind %s; did you mean %s?", name, s.GroupKind())}
		}
	}
	for _, s := range inGroup {
		if slices.ContainsFunc(s.names, func(known string) bool { return steps.IsTypo(word, known) }) {
			if group != "" {
				return &MisnamedError{fmt.Sprintf("the cluster serves no kind %s; did you mean %s?", name, s.GroupKind())}
			}
			return &MisnamedError{fmt.Sprintf("the cluster serves no kind %s; did you mean %s? If not, give its group", name, s.Kind)}
		}
	}
	for down := range k.down {
		if group == "" || group == down || strings.HasSuffix(group, "."+down) {
			return fmt.Errorf("cannot tell whether the cluster serves %s, as the API %s is down", name, down)
		}
	}
	return ErrNotServed
}

var versionForm = regexp.MustCompile(`^v[0-9]`)
