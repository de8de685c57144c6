package manifest

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/step-upgrade/step/internal/kube"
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

func conflictError(conflicts []conflict, inSync bool) error {
	var parts []string
	for _, c := range conflicts {
		parts = append(parts, fmt.Sprintf("%s is owned by %q", c.field, c.owner))
	}
	remedy := `"# step: force-conflicts", or --force-conflicts for one run`
	if inSync {
		remedy = `"# step: force-conflicts always"`
	} else if slices.ContainsFunc(conflicts, func(c conflict) bool { return isInstaller(c.owner) }) {
		return fmt.Errorf("%s (take the object over from its installer with %s)", strings.Join(parts, ", "), howToAdopt)
	}
	return fmt.Errorf("%s (drop the field, or take it with %s)", strings.Join(parts, ", "), remedy)
}

// foreign leaves out the conflicts that this pass may overrule.
func (p *pass) foreign(conflicts []conflict) []conflict {
	return slices.DeleteFunc(conflicts, func(c conflict) bool { return p.takesFrom(c.owner) || c.owner == p.ActionManager() })
}

// overrule applies want past the conflicts that are not foreign. Forcing would also take a field that
// someone else has set a moment ago, so it is conditional on the very state whose conflicts were seen.
func (p *pass) overrule(ctx context.Context, out *Outcome, want *unstructured.Unstructured, dry bool) (*unstructured.Unstructured, error) {
	if dry {
		return p.send(ctx, out, want, dry, true)
	}
	for pinned := want.DeepCopy(); ; {
		live, err := kube.Get(ctx, out.api, want.GetName())
		if err != nil {
			return nil, err
		} else if live == nil {
			return p.send(ctx, out, want, dry, false)
		}
		pinned.SetResourceVersion(live.GetResourceVersion())
		live, err = p.send(ctx, out, pinned, dry, false)
		if conflicts := conflictsOf(err); len(conflicts) > 0 && len(p.foreign(conflicts)) == 0 {
			live, err = p.send(ctx, out, pinned, dry, true)
		}
		if !apierrors.IsConflict(err) || conflictsOf(err) != nil {
			return live, err
		}
	}
}
