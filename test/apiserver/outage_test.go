package apiserver_test

import (
	"bytes"
	"encoding/pem"
	"io"
	"net/http"
	"net/http/httptest"
	"sync"
	"syscall"
	"testing"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd/api"

	"github.com/step-upgrade/step/test/harness"
)

// relayed starts an upgrade through a relay, and returns while its first migration waits.
func relayed(t *testing.T, args ...string) (*harness.Site, *harness.Relay, *harness.Process) {
	t.Helper()
	s := site(t, "v1.1/migrate/10-a.sh", "v1.1/migrate/20-b.sh")
	relay, config := server.Relay(t, 0)
	through := s.With()
	through.UseKubeconfig(config)
	s.Write("hold-10-a.sh", "")
	runner := through.Start(append([]string{"upgrade", "--to", "v1.1"}, args...)...)
	s.AwaitStep("migrate/10-a.sh")
	return s, relay, runner
}

func TestAnOutageAcrossACheckpoint(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string]harness.Fault{"dropped": harness.Drop, "muted": harness.Mute} {
		t.Run(name, func(t *testing.T) {
			s, relay, runner := relayed(t)
			relay.Set(fault)
			s.Remove("hold-10-a.sh")
			runner.AwaitLog("migrate/10-a.sh done")
			runner.AwaitLog("retrying")
			s.Ran("migrate/10-a.sh")
			relay.Set(harness.Pass)
			runner.Exits(0).Says("retrying", "can be written again")
			s.Ran("migrate/20-b.sh")
		})
	}
}

// losingRepliesFrom is a relay that begins to lose replies at the first request that has some text in its body.
func losingRepliesFrom(t *testing.T, text string) (*harness.Relay, *api.Config) {
	var relay *harness.Relay
	var once sync.Once
	forward := server.Forwarder(t)
	// The relay passes TLS through unread, so the requests are read behind it.
	reader := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadGateway)
			return
		}
		if bytes.Contains(body, []byte(text)) {
			once.Do(func() { relay.Set(harness.LoseReplies) })
		}
		r.Body = io.NopCloser(bytes.NewReader(body))
		forward.ServeHTTP(w, r)
	}))
	reader.EnableHTTP2 = true
	reader.StartTLS()
	t.Cleanup(reader.Close)

	certificate := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: reader.Certificate().Raw})
	front := harness.Server{Config: &rest.Config{Host: reader.URL, TLSClientConfig: rest.TLSClientConfig{CAData: certificate}}}
	relay, config := front.Relay(t, 0)
	return relay, config
}

func TestAWriteWhoseReplyIsLost(t *testing.T) {
	// The first write that has the step's output is its checkpoint, and not a renewal.
	const output = "only-in-the-checkpoint"
	s := site(t, "v1.1/migrate/20-b.sh")
	s.Script("v1.1/migrate/10-a.sh", `echo mark=`+output+` >>"$STEP_OUTPUT_FILE"`)
	relay, config := losingRepliesFrom(t, output)
	through := s.With()
	through.UseKubeconfig(config)
	runner := through.Start("upgrade", "--to", "v1.1")
	harness.Eventually(t, "the checkpoint to land unanswered", func() bool { return s.Status().Step("migrate/10-a.sh").State == "done" })
	s.Ran("migrate/10-a.sh")
	relay.Set(harness.Pass)
	runner.Exits(0)
	s.Ran("migrate/20-b.sh")
	harness.Equal(t, "attempts", s.Status().Step("migrate/20-b.sh").Attempts, 1)
}

func TestAnOutageThatOutlastsTheLock(t *testing.T) {
	t.Parallel()
	t.Run("in a step", func(t *testing.T) {
		_, relay, runner := relayed(t, "--lock-ttl", shortTTL.String())
		relay.Set(harness.Drop)
		runner.Exits(4).Says("migrate/10-a.sh interrupted", "could not be renewed")
	})
	t.Run("after a step", func(t *testing.T) {
		s, relay, runner := relayed(t, "--lock-ttl", shortTTL.String())
		relay.Set(harness.Drop)
		s.Remove("hold-10-a.sh")
		runner.Exits(5).Says("migrate/10-a.sh ran (done), but that could not be recorded", "step resolve migrate/10-a.sh --done")
		s.Ran("migrate/10-a.sh")
	})
}

// No other test runs beside this one, as the runner has only a second to spare.
func TestASignalInAnOutageEndsTheRunInTime(t *testing.T) {
	t.Run("muted", func(t *testing.T) {
		_, relay, runner := relayed(t)
		relay.Set(harness.Mute)
		took := harness.Stopwatch(func() {
			runner.Signal(syscall.SIGINT)
			runner.Exits(130)
		})
		if took > 7500*time.Millisecond {
			t.Fatalf("GitHub Actions would have killed it: it took %s", took)
		}
	})
}

func TestAnOutageStepSurvivesARestartOfTheServer(t *testing.T) {
	t.Parallel()
	own := new(harness.Server).StartFor(t)
	s := own.Site(t)
	s.Script("v1.1/migrate/10-control-plane.sh", "# step: outage 5m")
	s.Scripts("v1.1/apply/10-app.sh")
	s.Write("hold-10-control-plane.sh", "")
	s.Step(0, "baseline", "v1.0")
	runner := s.Start("upgrade", "--to", "v1.1", "--lock-ttl", shortTTL.String())
	s.AwaitStep("migrate/10-control-plane.sh")
	own.Restart(t, func() {
		time.Sleep(shortTTL + 3*time.Second) // The outage has to be at least this long, and may be longer.
		s.Remove("hold-10-control-plane.sh")
	})
	runner.Exits(0)
	s.Ran("migrate/10-control-plane.sh", "apply/10-app.sh")
}

func TestCredentialsRotateDuringAStep(t *testing.T) {
	t.Parallel()
	const plugin = `printf '{"apiVersion":"client.authentication.k8s.io/v1","kind":"ExecCredential","status":{"token":"%s"}}' "$(cat "$0")"`
	for name, user := range map[string]func(tokenFile string) *api.AuthInfo{
		"token file": func(tokenFile string) *api.AuthInfo { return &api.AuthInfo{TokenFile: tokenFile} },
		"exec plugin": func(tokenFile string) *api.AuthInfo {
			return &api.AuthInfo{Exec: &api.ExecConfig{
				APIVersion: "client.authentication.k8s.io/v1", Command: "sh", Args: []string{"-c", plugin, tokenFile}, InteractiveMode: api.NeverExecInteractiveMode,
			}}
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := site(t)
			s.Write("upgrades/v1.1/apply/10-long.sh", harness.Traced+`kubectl -n "$STEP_NAMESPACE" get configmap step-default`)
			s.Write("hold-10-long.sh", "")
			accounts := server.Client.CoreV1().ServiceAccounts(s.Namespace)
			issue := func(account string) string {
				_, err := accounts.Create(t.Context(), &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: account}}, metav1.CreateOptions{})
				harness.Must(t, err)
				server.Grant(t, s.Namespace, rbacv1.Subject{Kind: "ServiceAccount", Name: account}, "get", "list", "update")
				token, err := accounts.CreateToken(t.Context(), account, &authenticationv1.TokenRequest{}, metav1.CreateOptions{})
				harness.Must(t, err)
				s.Write("token", token.Status.Token)
				return token.Status.Token
			}
			old := issue("old")
			config := server.Kubeconfig("test")
			config.AuthInfos["test"] = user(s.Path("token"))
			rotating := s.With()
			rotating.UseKubeconfig(config)
			runner := rotating.Start("upgrade", "--to", "v1.1", "--lock-ttl", shortTTL.String())
			s.AwaitStep("apply/10-long.sh")

			fresh := issue("new")
			harness.Must(t, accounts.Delete(t.Context(), "old", metav1.DeleteOptions{}))
			runner.AwaitLog("can be written again") // After the server has stopped taking the old token.
			s.Remove("hold-10-long.sh")
			runner.Exits(0).Omits(old, fresh)
		})
	}
}
