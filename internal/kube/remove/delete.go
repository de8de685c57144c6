package remove

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/step-upgrade/step/internal/change"
	"github.com/step-upgrade/step/internal/kube"
	"github.com/step-upgrade/step/internal/kube/wait"
)

// All carries decisions out, one kind after the other in the order given, so that a CRD can follow its objects.
// It names the objects that are kept.
func All(ctx context.Context, s *kube.Session, decisions []Decision) error {
	var waves [][]Decision
	for _, d := range decisions {
		last := len(waves) - 1
		switch {
		case !d.Deletes():
			s.Changed(d.Change())
		case last >= 0 && waves[last][0].Resource == d.Resource:
			waves[last] = append(waves[last], d)
		default:
			waves = append(waves, []Decision{d})
		}
	}
	for _, wave := range waves {
		err := kube.Each(ctx, s.Notices, change.Deleted, wave, func(ctx context.Context, d Decision) error { return One(ctx, s, d) })
		if err != nil {
			return err
		}
	}
	return nil
}

// AllAndWait is [All], and then waits until the objects are gone.
func AllAndWait(ctx context.Context, s *kube.Session, decisions []Decision) error {
	if err := All(ctx, s, decisions); err != nil {
		return err
	}
	var deleted []kube.Live
	for _, d := range decisions {
		if d.Deletes() {
			deleted = append(deleted, d.Live)
		}
	}
	return wait.Gone(ctx, s, deleted)
}

// One deletes that very object, and no other of its name. It fails for one that is kept.
func One(ctx context.Context, s *kube.Session, d Decision) error {
	if !d.Deletes() {
		return fmt.Errorf("was kept, as %s", d.Keep.Why)
	}
	if d.DeletionTimestamp != nil {
		return nil // Asking again could change how it goes.
	}
	if d.claimRisk != "" {
		s.Warnf("what belongs to %s is left behind, as it %s", d.Ref(), d.claimRisk)
	}
	options := metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &d.UID}, PropagationPolicy: &d.propagation}
	_, err := kube.Call(ctx, func(ctx context.Context) (struct{}, error) {
		return struct{}{}, s.Objects(d.Resource, d.Namespace).Delete(ctx, d.Name, options)
	})
	if apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
		err = unlessGone(ctx, s, d.Live, err)
	}
	if err == nil && d.cause != Replaced {
		s.Changed(d.Change())
	}
	return err
}

// unlessGone is nil if a deletion has failed only because the object is gone, or another has its name by now.
func unlessGone(ctx context.Context, s *kube.Session, o kube.Live, err error) error {
	if s.MeansAbsent(ctx, o.Key(), err) {
		return nil
	}
	now := s.LookUp(ctx, o.Key())[0]
	if now.Err == nil && (now.Live == nil || now.Live.UID != o.UID) {
		return nil
	}
	return err
}
