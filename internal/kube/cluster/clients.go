package cluster

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	apiversion "k8s.io/apimachinery/pkg/version"
	typedauthenticationv1 "k8s.io/client-go/kubernetes/typed/authentication/v1"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"

	"github.com/step-upgrade/step/internal/version"
)

// Core is a client for ConfigMaps and Secrets. It speaks protobuf, which carries the record without escaping it.
func (c *Cluster) Core() (*typedcorev1.CoreV1Client, error) {
	config := rest.CopyConfig(c.Config)
	config.ContentType = runtime.ContentTypeProtobuf
	config.AcceptContentTypes = runtime.ContentTypeProtobuf + "," + runtime.ContentTypeJSON
	return typedcorev1.NewForConfigAndClient(config, c.HTTP)
}

// Version asks the API server which release it is.
func (c *Cluster) Version(ctx context.Context) (version.Version, error) {
	core, err := c.Core()
	if err != nil {
		return version.Version{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	body, err := core.RESTClient().Get().AbsPath("/version").SetHeader("Accept", runtime.ContentTypeJSON).DoRaw(ctx)
	if err != nil {
		return version.Version{}, err
	}
	var info apiversion.Info
	if err := json.Unmarshal(body, &info); err != nil {
		return version.Version{}, fmt.Errorf("the reply is not a version: %w", err)
	}
	return version.ParseKubernetes(info.GitVersion)
}

// Account asks the API server whom it takes the caller for. It is "" if the server does not say so at once.
func (c *Cluster) Account(ctx context.Context) string {
	client, err := typedauthenticationv1.NewForConfigAndClient(c.Config, c.HTTP)
	if err != nil {
		return ""
	}
	ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	review, err := client.SelfSubjectReviews().Create(ctx, &authenticationv1.SelfSubjectReview{}, metav1.CreateOptions{})
	if err != nil {
		return ""
	}
	return review.Status.UserInfo.Username
}
