package resume_test

import (
	"crypto/sha512"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"runtime"
	"testing"

	"github.com/step-upgrade/step/test/harness"
)

func TestTheServersAreFetchedOnce(t *testing.T) {
	s := newSite(t, "-- upgrades/v1.0/apply/10-app.yaml --\n{apiVersion: v1, kind: ConfigMap, metadata: {name: app}}\n")
	mirror := s.Elsewhere()
	mirror.Shell(0, `mkdir -p controller-tools/envtest
		for program in kube-apiserver etcd; do printf '#!/bin/sh\nexec %s "$@"\n' "$KUBEBUILDER_ASSETS/$program" >controller-tools/envtest/$program; done
		tar czf archive controller-tools`)
	server := httptest.NewServer(http.FileServer(http.Dir(mirror.Dir)))
	defer server.Close()
	list := func(content string) {
		index := "releases:\n"
		for _, v := range [][2]string{{"v1.34.2", "gone"}, {"v1.34.10", "archive"}, {"v1.34.11-rc.1", "gone"}, {"v1.35.0", "gone"}} {
			index += fmt.Sprintf("  %s:\n    envtest-%[1]s-%s-%s.tar.gz: {hash: %x, selfLink: %q}\n", v[0], runtime.GOOS, runtime.GOARCH, sha512.Sum512([]byte(content)), server.URL+"/"+v[1])
		}
		mirror.Write("index.yaml", index)
	}

	s.With("KUBEBUILDER_ASSETS="+s.Dir).Step(5, "test").Says("has no program")
	s = s.With("KUBEBUILDER_ASSETS=", "PATH="+t.TempDir(), "STEP_ENVTEST_INDEX="+server.URL+"/index.yaml")
	s.Step(5, "test").Says("404 Not Found", "Put them on PATH")
	list("another archive")
	s.Step(5, "test").Says("does not have the checksum")
	list(mirror.Read("archive"))
	s.Step(0, "test").Says("fetching them by the index " + server.URL)
	harness.Must(t, os.RemoveAll(mirror.Path("index.yaml")))
	s.Step(0, "test").Says("can be resumed").Omits("fetching")
}
