package apiserver_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/step-upgrade/step/test/harness"
)

// isWrite leaves out what changes nothing that a resume could depend on.
func isWrite(r *http.Request) bool {
	return r.Method != http.MethodGet && !r.URL.Query().Has("dryRun") && !strings.HasSuffix(r.URL.Path, "reviews") && !strings.HasSuffix(r.URL.Path, "/events")
}

// killAfter runs the binary, and kills it once the server has taken its nth write, before it hears the reply.
// It reports whether there were that many. If not, the command has succeeded.
func killAfter(s *harness.Site, n int, args ...string) (killed bool) {
	s.T.Helper()
	var writes atomic.Int64
	started, forward, watched := make(chan *harness.Process, 1), server.Forwarder(s.T), s.With()
	server.Intercept(watched, func(_ http.ResponseWriter, r *http.Request) bool {
		if !isWrite(r) {
			return false
		}
		count := int(writes.Add(1))
		if count < n {
			return false
		}
		if count == n {
			forward.ServeHTTP(httptest.NewRecorder(), r)
			_ = (<-started).Cmd.Process.Kill()
		}
		_, _ = io.Copy(io.Discard, r.Body)
		<-r.Context().Done()
		return true
	})
	p := watched.Start(args...)
	started <- p
	if p.Wait().Code != -1 {
		p.Exits(0)
		return false
	}
	return true
}

// eachKill upgrades a new site to v1.1 for each write of that upgrade: it kills it after that write, resumes, and checks the end.
// The last one is not killed.
func eachKill(t *testing.T, prepare, check func(s *harness.Site)) {
	eachKillOf(t, []string{"upgrade", "--to", "v1.1"}, prepare, func(s *harness.Site) {
		harness.Equal(s.T, "the version", s.Status().Applied, "v1.1.0")
		check(s)
	})
}

// eachKillOf is [eachKill] for any command.
func eachKillOf(t *testing.T, args []string, prepare, check func(s *harness.Site)) {
	t.Parallel()
	for n, killed := 1, true; killed; n++ {
		if !t.Run(fmt.Sprint("write ", n), func(t *testing.T) {
			s := server.Site(t)
			s.Binary = harness.PlainBinary()
			s.Write("upgrades/step.yaml", "prune: true\nmanifestNamespace: "+s.Namespace+"\n")
			prepare(s)
			if killed = killAfter(s, n, args...); !killed && n < 4 {
				t.Fatalf("the command made only %d writes", n-1)
			}
			s.Step(0, args...)
			check(s)
		}) {
			return
		}
	}
}
