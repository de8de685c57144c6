package store

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/step-upgrade/step/internal/steps"
)

// LogSecret is the name of the Secret that has a component's kept lines.
func LogSecret(name steps.Component) string { return namePrefix + string(name) + "-log" }

// KeepLog stores a failed step's last lines in a Secret. They may hold anything, and so stay out of the ConfigMap.
// It tries an update first, so that a Secret that was made ahead needs no right to create one.
func (s *ConfigMapStore) KeepLog(ctx context.Context, id steps.ID, tail []byte) error {
	secret := &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: LogSecret(s.name), Labels: s.Labels},
		Data:       map[string][]byte{"step": []byte(id), "log": tail},
	}
	secrets := s.client.Secrets(s.namespace)
	_, err := secrets.Update(ctx, secret, metav1.UpdateOptions{FieldManager: fieldManager})
	if apierrors.IsNotFound(err) {
		_, err = secrets.Create(ctx, secret, metav1.CreateOptions{FieldManager: fieldManager})
	}
	return err
}

// KeptLog reads what KeepLog stored.
func (s *ConfigMapStore) KeptLog(ctx context.Context) ([]byte, error) {
	secret, err := s.client.Secrets(s.namespace).Get(ctx, LogSecret(s.name), metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	return secret.Data["log"], nil
}
