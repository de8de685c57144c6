package cluster

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	apiversion "k8s.io/apimachinery/pkg/version"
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
