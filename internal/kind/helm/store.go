package helm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	status "helm.sh/helm/v4/pkg/release/common"
	release "helm.sh/helm/v4/pkg/release/v1"
	"helm.sh/helm/v4/pkg/storage"
	helmdriver "helm.sh/helm/v4/pkg/storage/driver"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/step-upgrade/step/internal/checkpoint"
	"github.com/step-upgrade/step/internal/kind/helm/renderer"
	"github.com/step-upgrade/step/internal/kube"
)

// This file reads and writes a release's revisions.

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

// oneSecret is how Helm's storage is asked to decode a Secret that has been read.
type oneSecret struct {
	typedcorev1.SecretInterface
	secret *corev1.Secret
}

func (o oneSecret) Get(context.Context, string, metav1.GetOptions) (*corev1.Secret, error) {
	return o.secret, nil
}

func (a *attempt) secrets(ctx context.Context) (secrets, error) {
	core, err := typedcorev1.NewForConfig(a.cluster.Config)
	if err != nil {
		return secrets{}, err
	}
	return secrets{core.Secrets(a.spec.Namespace), ctx}, nil
}

func (a *attempt) revisions(ctx context.Context) (*storage.Storage, error) {
	client, err := a.secrets(ctx)
	if err != nil {
		return nil, err
	}
	return storage.Init(helmdriver.NewSecrets(client)), nil
}

// create stores a new revision. It fails if someone else has made one since the history was read.
func (a *attempt) create(ctx context.Context, r *release.Release) error {
	revisions, err := a.revisions(ctx)
	if err == nil {
		err = revisions.Create(r)
	}
	if errors.Is(err, helmdriver.ErrReleaseExists) {
		return fmt.Errorf("revision %d was made by another request; run the step again", r.Version)
	} else if err != nil {
		return fmt.Errorf("revision %d cannot be stored: %w", r.Version, err)
	}
	a.history = append(a.history, r)
	a.noteRevision(r)
	return nil
}

func (a *attempt) noteRevision(r *release.Release) {
	a.made = checkpoint.HelmRevision{Namespace: r.Namespace, Release: r.Name, Revision: r.Version}
}

// save writes nothing without the lock, as an upgrade may have changed the revision since it was read.
func (a *attempt) save(ctx context.Context, r *release.Release) error {
	if a.step.Unlocked {
		return nil
	}
	revisions, err := a.revisions(ctx)
	if err == nil {
		err = revisions.Update(r)
	}
	if err != nil {
		return fmt.Errorf("revision %d cannot be stored: %w", r.Version, err)
	}
	return nil
}

// markFailed ends a revision that has stopped, so that it keeps nobody's helm out. If that cannot be written, the next attempt does it.
func (a *attempt) markFailed(ctx context.Context, r *release.Release, cause error) {
	ctx, cancel := a.cluster.Afterwards(ctx)
	defer cancel()
	// The helm program prints this, so it is a way out of step that needs masking.
	r.SetStatus(status.StatusFailed, fmt.Sprintf("Stopped in %s: %s", a.step.Step.ID, checkpoint.Brief(a.Mask.Message(cause.Error()))))
	if err := a.save(ctx, r); err != nil {
		a.Warnf("%s stays pending until the step runs again: %v", a.name(), err)
	}
}

func (a *attempt) forget(ctx context.Context, old history) error {
	revisions, err := a.revisions(ctx)
	if err != nil {
		return err
	}
	for _, r := range old {
		_, err := revisions.Delete(r.Name, r.Version)
		if err != nil && !errors.Is(err, helmdriver.ErrReleaseNotFound) && kube.MissingObject(err) == nil {
			return err
		}
	}
	return nil
}

func (a *attempt) readHistory(ctx context.Context) (err error) {
	if !slices.Contains([]string{"", "secret", "secrets"}, a.storage) {
		return fmt.Errorf("HELM_DRIVER is %.20q, and step knows only the releases that are kept in Secrets", a.storage)
	}
	a.history, err = a.stored(ctx)
	return err
}

// ofRelease selects the Secrets of the release's revisions.
func (a *attempt) ofRelease() string {
	return labels.Set{"name": a.spec.Release, "owner": "helm"}.String()
}

func (a *attempt) stored(ctx context.Context) (history, error) {
	client, err := a.secrets(ctx)
	if err != nil {
		return nil, err
	}
	listed, err := client.List(ctx, metav1.ListOptions{LabelSelector: a.ofRelease()})
	if err != nil {
		return nil, fmt.Errorf("its history cannot be read: %w", err)
	}
	var all history
	for i := range listed.Items {
		if r := a.decode(&listed.Items[i]); r != nil {
			all = append(all, r)
		}
	}
	slices.SortFunc(all, func(a, b *release.Release) int { return cmp.Compare(a.Version, b.Version) })
	return all, all.checkWhole(listed.Items)
}

// decode gives a revision that the caller may change. It is nil for a Secret that holds none.
func (d *Driver) decode(secret *corev1.Secret) *release.Release {
	key := string(secret.UID) + "/" + secret.ResourceVersion
	if known, found := d.decoded.Get(key); found {
		return renderer.Copy(known.(*release.Release))
	}
	found, err := helmdriver.NewSecrets(oneSecret{secret: secret}).Get(secret.Name)
	r, known := found.(*release.Release)
	if err != nil || !known || r.Info == nil {
		return nil
	}
	r.Labels = secret.Labels // With Helm's own, as its history has them.
	d.decoded.Add(key, r)
	return renderer.Copy(r)
}

// checkWhole refuses a history that lacks a revision whose objects may be in the cluster. Going on could install the
// release a second time, with new passwords. A revision from before the last that succeeded does not matter.
func (h history) checkWhole(stored []corev1.Secret) error {
	since := 0
	for _, r := range h {
		if r.Info.Status == status.StatusDeployed || r.Info.Status == status.StatusUninstalled {
			since = r.Version
		}
	}
	var latest error
	for _, secret := range stored {
		version, err := strconv.Atoi(secret.Labels["version"])
		if err != nil {
			continue // Helm has not written it.
		}
		if version > since && !slices.ContainsFunc(h, func(r *release.Release) bool { return r.Version == version }) {
			since = version
			latest = fmt.Errorf("revision %d cannot be read; restore the Secret %s, or delete it to go on from the revision before", version, secret.Name)
		}
	}
	return latest
}

// checkNotBusy refuses a release that someone else may be working on.
func (a *attempt) checkNotBusy() error {
	if a.state(a.runner) != busy || a.step.Adopts() {
		return nil
	}
	last := a.last()
	since := last.Info.LastDeployed
	if last.Info.Status == status.StatusUninstalling {
		since = last.Info.Deleted
	}
	age := max(0, a.cluster.Now().Sub(since)).Round(time.Second)
	return fmt.Errorf(`revision %d has been %s for %s, and is not this component's. Someone may be running helm, so it is left alone. `+
		`Run again once they are done or, if that helm is dead, take it over with --adopt`, last.Version, last.Info.Status, age)
}
