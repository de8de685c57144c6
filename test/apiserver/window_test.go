package apiserver_test

import (
	"net/http"
	"net/http/httputil"
	"sync/atomic"
	"testing"
	"time"

	"github.com/step-upgrade/step/test/harness"
)

// withClock has the server's replies carry a time that the test sets.
func withClock(s *harness.Site) (set func(string)) {
	var now atomic.Pointer[time.Time]
	forward := server.Forwarder(s.T).(*httputil.ReverseProxy)
	forward.ModifyResponse = func(r *http.Response) error {
		r.Header.Set("Date", now.Load().UTC().Format(http.TimeFormat))
		return nil
	}
	server.Intercept(s, func(w http.ResponseWriter, r *http.Request) bool { forward.ServeHTTP(w, r); return true })
	return func(text string) {
		at, err := time.Parse(time.RFC3339, text)
		harness.Must(s.T, err)
		now.Store(&at)
	}
}

func TestAWindowGoesByTheServersClock(t *testing.T) {
	s := site(t)
	s.Write("upgrades/step.yaml", `window: {days: [Sat], from: "22:00", to: "04:00", zone: Europe/Stockholm}`)
	s.Scripts("v1.1/prepare/10-check.sh", "v1.1/migrate/20-schema.sh", "v1.2/apply/20-by-hand.sh", "v1.2/apply/30-app.sh")
	setClock := withClock(s)
	setClock("2021-03-27T21:00:00+01:00")
	s.Step(0, "plan", "--to", "v1.1").Says("held until its window opens, on Sat 2021-03-27 22:00 +01:00")
	s.Step(6, "upgrade", "--to", "v1.1", "--wait", "30m").Says("waits for its window", "--wait 2h", "--now --reason")
	s.Ran("prepare/10-check.sh")
	s.Step(0, "status", "-o", "json").Says(`"phase": "prepared"`, `"until": "2021-03-27T22:00:00+01:00"`)

	s.Write("fail-20-schema.sh", "")
	waiting := s.Start("upgrade", "--wait", "2h")
	waiting.AwaitLog("waiting for up to")
	setClock("2021-03-28T03:30:00+02:00")
	waiting.Exits(1)
	s.Ran("migrate/20-schema.sh")

	// It never holds a resume, but it holds the next hop.
	s.Remove("fail-20-schema.sh")
	setClock("2021-03-28T04:00:00+02:00")
	s.Step(6, "upgrade", "--to", "v1.2", "--through").Says("Sat 2021-04-03 22:00 +02:00", "the route has come to v1.1.0")
	s.Ran("migrate/20-schema.sh")
	s.Step(0, "resolve", "apply/20-by-hand.sh", "--done", "--reason", "it is no start")
	s.Step(6, "upgrade")
	s.Step(2, "upgrade", "--now").Says("--reason")
	s.Step(0, "upgrade", "--now", "--reason", "a security fix")
	s.Step(0, "history").Says("the window was closed", "a security fix")
}
