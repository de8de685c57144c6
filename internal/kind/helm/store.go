package helm

import (
	"context"
	"errors"
	"fmt"

	status "helm.sh/helm/v4/pkg/release/common"
	release "helm.sh/helm/v4/pkg/release/v1"
	"helm.sh/helm/v4/pkg/storage"
	"helm.sh/helm/v4/pkg/storage/driver"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/kube"
)

// This file writes a release's revisions.

// secrets gives the requests of Helm's storage a context, which it lacks, and the patience of our own.
type secrets struct {
	typedcorev1.SecretInterface
	ctx context.Context
}

func (s secrets) Get(_ context.Context, name string, o metav1.GetOptions) (*corev1.Secret, error) {
	return kube.Read(s.ctx, func(ctx context.Context) (*corev1.Secret, error) { return s.SecretInterface.Get(ctx, name, o) })
}

func (s secrets) List(_ context.Context, o metav1.ListOptions) (*corev1.SecretList, error) {
	return kube.Read(s.ctx, func(ctx context.Context) (*corev1.SecretList, error) { return s.SecretInterface.List(ctx, o) })
}

func (s secrets) Create(_ context.Context, secret *corev1.Secret, o metav1.CreateOptions) (*corev1.Secret, error) {
	return kube.Call(s.ctx, func(ctx context.Context) (*corev1.Secret, error) { return s.SecretInterface.Create(ctx, secret, o) })
}

func (s secrets) Update(_ context.Context, secret *corev1.Secret, o metav1.UpdateOptions) (*corev1.Secret, error) {
	return kube.Call(s.ctx, func(ctx context.Context) (*corev1.Secret, error) { return s.SecretInterface.Update(ctx, secret, o) })
}

func (s secrets) Delete(_ context.Context, name string, o metav1.DeleteOptions) error {
	_, err := kube.Call(s.ctx, func(ctx context.Context) (struct{}, error) { return struct{}{}, s.SecretInterface.Delete(ctx, name, o) })
	return err
}

func (a *attempt) store(ctx context.Context) (*storage.Storage, error) {
	core, err := typedcorev1.NewForConfig(a.Applier.Config)
	if err != nil {
		return nil, err
	}
	return storage.Init(driver.NewSecrets(secrets{core.Secrets(a.Namespace), ctx})), nil
}

// create stores a new revision. It fails if someone else has made one since the history was read.
func (a *attempt) create(ctx context.Context, r *release.Release) error {
	store, err := a.store(ctx)
	if err == nil {
		err = store.Create(r)
	}
	if errors.Is(err, driver.ErrReleaseExists) {
		return fmt.Errorf("revision %d was made by another request, or cannot be read; run the step again", r.Version)
	} else if err != nil {
		return fmt.Errorf("revision %d cannot be stored: %w", r.Version, err)
	}
	a.history = append(a.history, r)
	a.noteRevision(r)
	return nil
}

func (a *attempt) noteRevision(r *release.Release) {
	a.Revision = checkpoint.HelmRevision{Namespace: a.Mask.Message(r.Namespace), Release: a.Mask.Message(r.Name), Revision: r.Version}
}

func (a *attempt) save(ctx context.Context, r *release.Release) error {
	store, err := a.store(ctx)
	if err == nil {
		err = store.Update(r)
	}
	// A chart may hold its own namespace, and the revisions then go with it.
	if err != nil && (!a.Uninstall || !kube.IsAbsent(err)) {
		return fmt.Errorf("revision %d cannot be stored: %w", r.Version, err)
	}
	return nil
}

// markFailed ends a revision that has stopped, so that it keeps nobody's helm out. If that cannot be written, the next attempt does it.
func (a *attempt) markFailed(ctx context.Context, r *release.Release, cause error) {
	ctx, cancel := a.Afterwards(ctx)
	defer cancel()
	r.SetStatus(status.StatusFailed, fmt.Sprintf("Stopped in %s: %s", a.Step.ID, checkpoint.Brief(a.Mask.Message(cause.Error()))))
	if err := a.save(ctx, r); err != nil {
		a.Warnf("%s stays pending until the step runs again: %v", a.name(), err)
	}
}

func (a *attempt) forget(ctx context.Context, revisions history) error {
	store, err := a.store(ctx)
	for i := 0; err == nil && i < len(revisions); i++ {
		if _, err = store.Delete(revisions[i].Name, revisions[i].Version); errors.Is(err, driver.ErrReleaseNotFound) || kube.IsAbsent(err) {
			err = nil
		}
	}
	return err
}
