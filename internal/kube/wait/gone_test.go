package wait

import (
	"errors"
	"net/http"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/step-upgrade/step/internal/kube"
	"github.com/step-upgrade/step/internal/kube/readiness"
)

func TestWhenADeletedObjectIsGone(t *testing.T) {
	live := func(uid types.UID, finalizers ...string) *kube.Live {
		return &kube.Live{
			Resource: kube.ConfigMaps(),
			Metadata: &kube.Metadata{ObjectMeta: metav1.ObjectMeta{Name: "a", UID: uid, Finalizers: finalizers}},
		}
	}
	byProxy := apierrors.NewGenericServerResponse(http.StatusNotFound, "get", schema.GroupResource{}, "a", "no route", 0, true)
	for name, c := range map[string]struct {
		now   kube.Found
		state readiness.State
		why   string
	}{
		"absent":        {kube.Found{}, readiness.Ready, ""},
		"made again":    {kube.Found{Live: live("2")}, readiness.Ready, ""},
		"still there":   {kube.Found{Live: live("1")}, readiness.Waiting, "to be gone"},
		"held":          {kube.Found{Live: live("1", "a/b", "c/d")}, readiness.Waiting, "the finalizer a/b and c/d"},
		"a proxy's 404": {kube.Found{Err: byProxy}, readiness.Waiting, "did not say that it is"},
		"unreadable":    {kube.Found{Err: errors.New("forbidden")}, readiness.Failed, "forbidden"},
	} {
		if got := goneStatus(*live("1"), c.now); got.State != c.state || !strings.Contains(got.Why, c.why) {
			t.Errorf("%s: got %+v", name, got.Verdict)
		}
	}
}
