package resume_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/step-upgrade/step/test/harness"
)

func TestTheCallersClusterAndFilesAreLeftAlone(t *testing.T) {
	s := newSite(t, `
-- repo/upgrades/step.yaml --
env: {KUBECONFIG: "${PROD}"}
configVersion: {file: "${CONFIG}/version.yaml", path: version}
test: {env: [PROD, CONFIG, WANTED], setup: _setup.sh}
-- repo/upgrades/_setup.sh --
kubectl create configmap "from-$STEP_FROM_VERSION"
-- repo/upgrades/v1.1/prepare/10-config.sh --
echo "version: v1.1" >"$CONFIG/version.yaml"
-- repo/upgrades/v1.1/migrate/10-everything.sh --
test "$STEP_TEST $WANTED ${CLOUD_TOKEN:-none}" = "1 yes none"
test ! -e "$HOME/.kube/config"
kubectl get configmap from-v1.0.0
kubectl --kubeconfig secrets/prod.yaml annotate --overwrite namespace default seen=yes
echo changed >linked/file
echo changed >"$LITERAL/other"
kubectl --kubeconfig linked.yaml get namespaces
echo changed >tracked
git -c user.name=t -c user.email=t@example.com commit -qam changed || true
-- repo/tracked --
-- config/version.yaml --
version: v1.0
-- outside/file --
`)
	var requests atomic.Int32
	production := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { requests.Add(1) }))
	defer production.Close()
	kubeconfig := fmt.Sprintf("current-context: c\nclusters: [{name: c, cluster: {server: %q}}]\ncontexts: [{name: c, context: {cluster: c}}]\n", production.URL)
	s.Write("home/.kube/config", kubeconfig)
	s.Write("repo/secrets/prod.yaml", kubeconfig)
	s.Write("outside.yaml", kubeconfig)
	s.Write("repo/upgrades/step.yaml", strings.Replace(s.Read("repo/upgrades/step.yaml"), "env: {", "env: {LITERAL: "+s.Path("config")+", ", 1))
	s.Shell(0, "chmod 700 outside.yaml && ln -s "+s.Path("outside.yaml")+" repo/linked.yaml")
	s.Shell(0, "cd repo && ln -s "+s.Path("outside")+" linked && git init -q && git add . && git commit -qm one && git worktree add -q ../work")
	files := func() string { return s.Shell(0, `find . -printf '%p %m %s %T@ %l\n' | sort`).Stdout }
	before, temp, config := files(), t.TempDir(), s.Path("home/.kube/config")

	work := s.With("HOME="+s.Path("home"), "TMPDIR="+temp, "KUBECONFIG="+config, "STEP_KUBECONFIG="+config, "PROD="+config, "CONFIG="+s.Path("config"), "WANTED=yes", "CLOUD_TOKEN=secret")
	work.Dir = s.Path("work")
	work.Step(0, "test").Omits("for real").Says("1 step agreed in 3 trials", "kubeconfig replaces ", s.Path("work/secrets/prod.yaml"), "KUBECONFIG is not set in a test", "That is no sandbox")
	work.Step(2, "test", "--real").Says("--real needs --kubeconfig on the command line")
	work.Step(2, "test", "--kubeconfig", config).Says("add --real")
	harness.Equal(t, "requests", requests.Load(), 0)
	harness.Equal(t, "the change in the files", cmp.Diff(before, files()), "")
	harness.Equal(t, "what is left in TMPDIR", s.Shell(0, "ls -A "+temp).Stdout, "")
}

// processesUnder lists those that have a folder in their arguments or their variables.
func processesUnder(folder string) (found []string) {
	processes, _ := filepath.Glob("/proc/[0-9]*")
	for _, process := range processes {
		command, _ := os.ReadFile(process + "/cmdline")
		if environ, _ := os.ReadFile(process + "/environ"); strings.Contains(string(command)+string(environ), folder) {
			found = append(found, string(command))
		}
	}
	return found
}

func TestNothingIsLeftAfterCtrlC(t *testing.T) {
	s := newSite(t, `
-- upgrades/step.yaml --
test: {env: [READY]}
-- upgrades/v1.1/migrate/10-stubborn.sh --
trap '' INT TERM
mkdir -p "$HOME/cache/sealed" && chmod 0 "$HOME/cache"
setsid sleep 1000 &
touch "$READY"
sleep 1000
`)
	temp, ready := t.TempDir(), filepath.Join(t.TempDir(), "ready")
	s = s.With("TMPDIR="+temp, "READY="+ready)
	s.Binary = harness.Binary()
	for _, await := range []func(p *harness.Process){
		func(p *harness.Process) { p.AwaitLog("starting ") },
		func(p *harness.Process) {
			harness.Eventually(t, "the script", func() bool { _, err := os.Stat(ready); return err == nil || p.Ended() })
		},
	} {
		p := s.Start("test")
		await(p)
		harness.Must(t, syscall.Kill(-p.Cmd.Process.Pid, syscall.SIGINT))
		p.Exits(130).Says("Interrupted: stopped by SIGINT").Omits("can be resumed")
		harness.Equal(t, "the processes", strings.Join(processesUnder(temp), "\n"), "")
		left, err := os.ReadDir(temp)
		harness.Must(t, err)
		harness.Equal(t, "what is left in TMPDIR", fmt.Sprint(left), "[]")
	}
}
