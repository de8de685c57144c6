package action

import (
	"context"
	"fmt"
	"io"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/step-upgrade/step/internal/kube"
	"github.com/step-upgrade/step/internal/progress"
	"github.com/step-upgrade/step/internal/steps"
)

type deleter struct {
	job
	*steps.Delete
}

func (deleter) verbs() []string { return []string{"delete"} }

// doomed finds the objects to delete, and tells absent of each choice that matches none.
func (d deleter) doomed(ctx context.Context, absent func(c chosen)) ([]kube.Live, error) {
	all, err := d.choose(ctx, false)
	if err != nil {
		return nil, err
	}
	for _, c := range all {
		if c.Selector != "" && kube.Protected(c.resource.GroupKind()) {
			return nil, fmt.Errorf("%s: %w", c, steps.ErrSelectsProtected)
		}
		if c.missing() != nil {
			absent(c)
		}
	}
	return d.toChange(all)
}

func (d deleter) run(ctx context.Context) error {
	doomed, err := d.doomed(ctx, func(c chosen) {
		if !c.served() {
			d.Warnf("%s: there is nothing to delete, as %v", c, kube.ErrNotServed)
		} else {
			d.Emit(progress.ObjectChanged{Object: c, Change: "already absent"})
		}
	})
	if err != nil {
		return err
	}
	claims := d.Claims()
	err = d.DeleteByKind(ctx, doomed, func(ctx context.Context, o kube.Live) metav1.DeletionPropagation {
		return d.propagation(ctx, claims, o)
	})
	if err != nil || d.NoWait {
		return err
	}
	return d.AwaitGone(ctx, doomed)
}

func (d deleter) propagation(ctx context.Context, claims *kube.Claims, o kube.Live) metav1.DeletionPropagation {
	switch {
	case d.Orphan:
		return metav1.DeletePropagationOrphan
	case kube.Protected(o.Resource.GroupKind()):
		return metav1.DeletePropagationBackground // Whoever names one means its data.
	}
	return claims.Sparing(ctx, o.Resource, o, metav1.DeletePropagationBackground)
}

func (d deleter) preview(ctx context.Context, out io.Writer) error {
	doomed, err := d.doomed(ctx, func(c chosen) { fmt.Fprintf(out, "%s: already absent\n", c) })
	claims := d.Claims()
	for _, o := range doomed {
		if d.propagation(ctx, claims, o) == metav1.DeletePropagationOrphan {
			fmt.Fprintf(out, "%s: deleted, and what belongs to it stays\n", o.Ref())
		} else {
			fmt.Fprintf(out, "%s: deleted\n", o.Ref())
		}
	}
	return err
}
