package apply

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/step-upgrade/step/internal/kube"
	"github.com/step-upgrade/step/internal/kube/object"
)

// This file deals with fields that another manager owns.

type conflict struct{ field, owner string }

var conflictOwner = regexp.MustCompile(`conflict with "([^"]*)"`)

func conflictsOf(err error) []conflict {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok || status.ErrStatus.Details == nil {
		return nil
	}
	var conflicts []conflict
	for _, cause := range status.ErrStatus.Details.Causes {
		if cause.Type != metav1.CauseTypeFieldManagerConflict {
			continue
		}
		c := conflict{field: cause.Field, owner: cause.Message}
		if m := conflictOwner.FindStringSubmatch(cause.Message); m != nil {
			c.owner = m[1]
		}
		conflicts = append(conflicts, c)
	}
	return conflicts
}

func (p *Pass) conflictError(conflicts []conflict) error {
	var parts []string
	for _, c := range conflicts {
		parts = append(parts, fmt.Sprintf("%s is owned by %q", c.field, c.owner))
	}
	owned := strings.Join(parts, ", ")
	if p.ForceRemedy == "" && slices.ContainsFunc(conflicts, func(c conflict) bool { return isInstaller(c.owner) }) {
		return fmt.Errorf("%s (take the object over from its installer with %s)", owned, howToAdopt)
	}
	remedy := cmp.Or(p.ForceRemedy, `"# step: force-conflicts", or --force-conflicts for one run`)
	return fmt.Errorf("%s (drop the field, or take it with %s)", owned, remedy)
}

// foreign leaves out the conflicts that this pass may overrule: with the managers that it takes from, and with the component's other steps.
func (p *Pass) foreign(ctx context.Context, out *Outcome, conflicts []conflict) []conflict {
	byOwnChart := sync.OnceValue(func() bool { return p.ofOwnChart(ctx, out) })
	return slices.DeleteFunc(conflicts, func(c conflict) bool {
		ownStep := c.owner == p.Manager || c.owner == p.ActionManager() || (c.owner == kube.HelmManager && byOwnChart())
		return ownStep || p.takesFrom(c.owner) || (p.TakesBack && !IsController(c.owner))
	})
}

// ofOwnChart reports an object that one of the release's Helm steps has made. A CRD from crds/ does not say which chart it is from.
func (p *Pass) ofOwnChart(ctx context.Context, out *Outcome) bool {
	found := p.LookUp(ctx, out.Key)[0]
	if found.Live == nil || p.HelmReleases == nil {
		return false // The conflict stands.
	}
	own := p.HelmReleases()
	marked := kube.HelmReleaseOf(found.Live)
	if marked.Name == "" {
		return out.Object.Kind() == object.Definition && len(own) > 0
	}
	return slices.Contains(own, marked)
}

// overrule applies want past the conflicts that are not foreign. Forcing would also take a field that
// someone else has set a moment ago, so it is conditional on the very state whose conflicts were seen.
func (p *Pass) overrule(ctx context.Context, out *Outcome, want *unstructured.Unstructured, dry bool) (*unstructured.Unstructured, error) {
	if dry {
		return p.send(ctx, out, want, dry, true)
	}
	var applied *unstructured.Unstructured
	err := kube.OnConflict(func() error {
		live, err := p.Get(ctx, out.Key)
		if err != nil {
			return err
		}
		if live == nil {
			applied, err = p.send(ctx, out, want, dry, false)
			return err
		}
		pinned := want.DeepCopy()
		pinned.SetResourceVersion(live.GetResourceVersion())
		applied, err = p.send(ctx, out, pinned, dry, false)
		if conflicts := conflictsOf(err); len(conflicts) > 0 && len(p.foreign(ctx, out, conflicts)) == 0 {
			applied, err = p.send(ctx, out, pinned, dry, true)
		}
		return err
	})
	return applied, err
}
