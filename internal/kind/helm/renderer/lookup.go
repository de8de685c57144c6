package renderer

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"

	"github.com/step-upgrade/step/internal/kube"
)

// lookUp reads a path of the API for a chart, with the patience of any other read.
func lookUp(ctx context.Context, cluster *rest.Config, path string) (answer, error) {
	base, _, err := rest.DefaultServerUrlFor(cluster)
	if err != nil {
		return answer{}, err
	}
	client := &http.Client{Transport: cluster.Transport}
	got, err := kube.Read(ctx, func(ctx context.Context) (answer, error) {
		return get(ctx, client, strings.TrimSuffix(base.String(), "/")+path)
	})
	// A chart that is told that its Secret is absent makes a new password. For the core group, the API server always answers in JSON.
	core := strings.HasPrefix(path, "/api/")
	if err == nil && core && got.Status == http.StatusNotFound && !strings.HasPrefix(got.ContentType, runtime.ContentTypeJSON) {
		return answer{}, errors.New("the answer is a 404 that does not come from the API server")
	}
	return got, err
}

func get(ctx context.Context, client *http.Client, url string) (answer, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return answer{}, err
	}
	request.Header.Set("Accept", runtime.ContentTypeJSON)
	response, err := client.Do(request)
	if err != nil {
		return answer{}, err
	}
	defer response.Body.Close()
	if code := response.StatusCode; code >= http.StatusInternalServerError || code == http.StatusTooManyRequests {
		return answer{}, apierrors.NewGenericServerResponse(code, http.MethodGet, schema.GroupResource{}, "", response.Status, 0, true)
	}
	body, err := io.ReadAll(response.Body)
	return answer{Status: response.StatusCode, ContentType: response.Header.Get("Content-Type"), Body: body}, err
}
