package cli_test

import (
	"net/http"
	"net/http/cgi"
	"net/http/httptest"
	"os/exec"
	"strings"
	"testing"

	"github.com/step-upgrade/step/test/harness"
)

func TestCloning(t *testing.T) {
	origin := harness.NewSite(t)
	git, err := exec.LookPath("git")
	harness.Must(t, err)
	backend := &cgi.Handler{Path: git, Args: []string{"http-backend"}, Env: []string{"GIT_PROJECT_ROOT=" + origin.Dir, "GIT_HTTP_EXPORT_ALL=1"}}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, password, _ := r.BasicAuth(); password != "hunter2^x" {
			w.Header().Set("WWW-Authenticate", "Basic")
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		backend.ServeHTTP(w, r)
	}))
	defer server.Close()
	origin.Shell(0, `git init -q lib && cd lib && echo shared >lib.sh && git add . && git commit -qm lib
		git init -q -b main ../tree && cd ../tree && echo one >file && git add . && git commit -qm one && git tag -am one v1.0.0 && git tag mistake
		git -c protocol.file.allow=always submodule -q add ../lib lib && git commit -qm two
		git checkout -qb 20250101 && echo three >file && git commit -qam three && git checkout -q main`)
	s := harness.NewSite(t).With("STEP_GIT_URL=" + strings.Replace(server.URL, "//", "//ci:hunter2^x@", 1) + "/tree")
	cloned := func(want, command string, env ...string) {
		t.Helper()
		s.With(env...).Step(0, "clone").Omits("hunter2", "fatal")
		harness.Equal(t, command, s.Shell(0, "echo $("+command+")").Stdout, want+"\n")
	}

	cloned("1 file lib", "git rev-list --count HEAD; ls; ls lib", "STEP_GIT_DEPTH=1", "STEP_GIT_SUBMODULES=false")
	cloned("v1.0.0-1 shared", "git describe | cut -d- -f1,2; cat lib/lib.sh")
	s.Shell(1, "grep -r hunter2 .")
	s.Write("lib/leftover", "")
	origin.Shell(0, "git -C tree tag -d mistake")
	cloned("three lib.sh v1.0.0", "cat file; ls lib; git tag", "STEP_GIT_REVISION=20250101")
	cloned("", "ls -A lib", "STEP_GIT_SUBMODULES=false")
	cloned("lib.sh", "ls lib")
	cloned("v1.0.0 file", "git describe --exact-match; ls", "STEP_GIT_REVISION=v1.0.0")
	s = s.Elsewhere()
	cloned("three", "cat file", "STEP_GIT_DEPTH=1", "STEP_REVISION="+origin.Shell(0, "git -C tree rev-parse 20250101").Stdout[:8])

	// A missing submodule must not pass if steps may lie in it.
	origin.Shell(0, "rm -rf lib")
	for _, needed := range []string{"STEP_GIT_SUBMODULES=true", "STEP_DIR=lib/upgrades", "STEP_DIR=."} {
		s.Elsewhere().With(needed).Step(1, "clone").Says("git submodule", `git-submodules to "false"`).Omits("hunter2")
	}
	s.Elsewhere().Step(0, "clone").Says(`going on without the submodule "lib"`).Omits("hunter2")

	s = s.Elsewhere()
	s.With("STEP_GIT_URL="+strings.Replace(server.URL, "//", "//ci:hun/ter2@", 1)+"/tree").Step(1, "clone")
	s.Shell(1, "grep -r ter2 .")
}
