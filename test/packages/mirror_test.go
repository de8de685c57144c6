package packages_test

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/step-upgrade/step/test/harness"
)

// This file is about copying images.

// twoImages share their first layer.
func twoImages(t *testing.T) (s *harness.Site, source *harness.Registry, app, helper string) {
	s = inCluster(t)
	source = openRegistry(t)
	app = source.Push("vendor/app:v1", []byte("the base"), []byte("the app"))
	helper = source.Push("vendor/helper:v1", []byte("the base"), bytes.Repeat([]byte("the helper"), 100_000))
	s.Write("upgrades/v1.0/apply/10-app.yaml", workload("app", app, helper))
	return s, source, app, helper
}

func isUpload(r *http.Request) bool { return r.Method == http.MethodPut && r.URL.Query().Has("digest") }

func TestAKilledMirrorSendsNoFinishedBlobAgain(t *testing.T) {
	s, source, app, helper := twoImages(t)
	site := openRegistry(t)
	args := []string{"mirror", site.Host + "/shop", "--package", pinned(s, "p.tar", "--with-images")}
	stuck := make(chan string, 1)
	site.Inject(func(_ http.ResponseWriter, r *http.Request) bool {
		if isUpload(r) && r.ContentLength > 100_000 {
			stuck <- r.URL.Query().Get("digest")
			_, _ = io.Copy(io.Discard, r.Body)
			<-r.Context().Done()
			return true
		}
		return false
	})
	killed := s.Start(args...)
	unfinished := <-stuck
	killed.AwaitLog("copied ")
	harness.Eventually(t, "the other blobs", func() bool { return site.Stored() == 6 })
	killed.Signal(syscall.SIGKILL)
	killed.Wait()
	harness.Equal(t, "the blobs that were sent", len(site.Uploads()), 7)
	harness.Equal(t, "the tags", site.Digest(site.Mirrored("shop", app))+site.Digest(site.Mirrored("shop", helper)), "")

	site.Inject(nil)
	s.Step(0, args...)
	harness.Equal(t, "what was sent again", strings.Join(site.Uploads(), " "), unfinished)
	for _, image := range []string{app, helper} {
		harness.Equal(t, image, site.Digest(site.Mirrored("shop", image)), source.Digest(image))
		s.Tool(0, "crane", "pull", "--format", "oci", site.Mirrored("shop", image), t.TempDir())
	}
	s.Step(0, args...).Says("Sent 0B")
}

func TestAnAlteredImageIsFoundWhenItIsCopied(t *testing.T) {
	s, _, app, _ := twoImages(t)
	named := pinned(s, "p.tar", "--with-images")
	s.Write("p.tar", strings.Replace(s.Read("p.tar"), "the helper", "the hacker", 1))
	s.Step(0, "validate", "--package", named)
	site := openRegistry(t)
	s.Step(2, "mirror", site.Host+"/shop", "--package", named).Says("vendor/helper:v1 in ", "has been altered")
	harness.Equal(t, "the tag of the other image", site.Digest(site.Mirrored("shop", app)), "")
}

func TestAFailedPackageLeavesNoFileAndNoTag(t *testing.T) {
	s, source, _, helper := twoImages(t)
	s.Write("out/p.tar", "the last good one")
	source.Inject(func(w http.ResponseWriter, r *http.Request) bool {
		lost := r.Method == http.MethodGet && strings.Contains(r.URL.Path, "helper/blobs/")
		if lost {
			w.WriteHeader(http.StatusNotFound)
		}
		return lost
	})
	s.Step(2, "package", "out/p.tar", "--with-images").Says(helper, "is missing")
	harness.Equal(t, "the folder", s.Shell(0, `ls -A out; cat out/*; find "$TMPDIR" -name '.p.tar*'`).Stdout, "p.tar\nthe last good one")
	site := openRegistry(t)
	s.Step(2, "package", "oci://"+site.Host+"/shop:v1", "--with-images")
	harness.Equal(t, "the tag", site.Digest("shop:v1"), "")

	s.Write("upgrades/v1.0/apply/20-more.yaml", workload("more", source.Host+"/vendor/absent:v1", source.Host+"/vendor/gone:v1"))
	s.Step(1, "package", "out/p.tar").Says("2 of the images cannot be read", "absent:v1: the registry does not have it", "gone:v1")
}

func TestAPackageWithoutImagesPinsThem(t *testing.T) {
	s, source, app, _ := twoImages(t)
	named := pinned(s, "p.tar")
	packed := source.Digest(app)
	source.Push("vendor/app:v1", []byte("what the tag has moved to"))
	site := openRegistry(t)
	s.Step(0, "mirror", site.Host+"/shop", "--package", named)
	harness.Equal(t, "from the package", site.Digest(site.Mirrored("shop", app)), packed)
	s.Step(0, "mirror", site.Host+"/tree")
	harness.Equal(t, "from the tree", site.Digest(site.Mirrored("tree", app)), source.Digest(app))

	source.Stop()
	s.Step(0, "package", "p.tar").Says("so the package has no digest for it")
	s.Step(1, "package", "p.tar", "--with-images").Says("connection refused")
}

func TestAPlatformNarrowsTheImages(t *testing.T) {
	s, _, app, _ := twoImages(t)
	site := openRegistry(t)
	s.Step(0, "mirror", site.Host+"/shop", "--package", pinned(s, "p.tar", "--with-images", "--platform", "linux/arm64"))
	harness.Equal(t, "the image", site.Digest(site.Mirrored("shop", app))+"\n", s.Tool(0, "crane", "digest", "--platform", "linux/arm64", app).Stdout)
	s.Step(1, "package", "p.tar", "--with-images", "--platform", "linux/s390x").Says("it is built for none of [linux/s390x]")
}

func TestAMirrorOutlastsLimitsRedirectsAndLostConnections(t *testing.T) {
	s, source, _, helper := twoImages(t)
	site := openRegistry(t)
	var seen sync.Map
	isFirst := func(key string) bool {
		_, before := seen.LoadOrStore(key, true)
		return !before
	}
	source.Inject(func(w http.ResponseWriter, r *http.Request) bool {
		switch isBlob := r.Method == http.MethodGet && strings.Contains(r.URL.Path, "/blobs/"); {
		case isFirst("any"):
			w.Header().Set("Retry-After", "1")
			w.WriteHeader(http.StatusTooManyRequests)
		case isBlob:
			http.Redirect(w, r, "http://"+source.Direct+r.URL.Path, http.StatusTemporaryRedirect)
		default:
			return false
		}
		return true
	})
	site.Inject(func(w http.ResponseWriter, r *http.Request) bool {
		switch {
		case isUpload(r) && r.ContentLength > 100_000 && isFirst("lost"):
			panic(http.ErrAbortHandler)
		case isUpload(r) && isFirst("limited"):
			w.WriteHeader(http.StatusTooManyRequests)
			return true
		}
		return false
	})
	s.Step(0, "mirror", site.Host+"/shop").Says("429 Too Many Requests; trying again in 1s", "trying again in 500ms")
	harness.Equal(t, "the image", site.Digest(site.Mirrored("shop", helper)), source.Digest(helper))
}

func TestLoginsComeFromDockerAndHelm(t *testing.T) {
	s, source, _, _ := twoImages(t)
	site := harness.StartRegistry(t, harness.RegistryOptions{Secure: true})
	mirror := []string{"mirror", site.Host + "/shop"}
	s.With("STEP_PLAIN_HTTP=").Step(1, mirror...).Says(source.Host, "give --plain-http")
	s.Step(1, mirror...).Says("SSL_CERT_FILE")
	s = s.With(site.Env[0], "DOCKER_CONFIG="+s.Path("docker"), "HELM_REGISTRY_CONFIG="+s.Path("helm.json"))
	s.Step(1, mirror...).Says("the registry asks for a login; log in with docker login")
	s.Write("helm.json", site.Login("a-wrong-password"))
	s.Step(1, mirror...).Says("401").Omits("a-wrong-password")
	s.Write("helm.json", site.Login(harness.RegistryPassword))
	s.Step(0, mirror...).Omits(harness.RegistryPassword)
	s.Write("docker/config.json", fmt.Sprintf(`{"auths": {%q: {"auth": %q}}}`, site.Host, base64.StdEncoding.EncodeToString([]byte(harness.RegistryPassword))))
	s.Step(1, mirror...).Says("cannot be read; log in again").Omits(harness.RegistryPassword)
}
