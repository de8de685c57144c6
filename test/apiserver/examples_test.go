package apiserver_test

import (
	"regexp"
	"strings"
	"testing"

	"github.com/step-upgrade/step/test/harness"
)

// readme runs an example's own instructions.
func readme(s *harness.Site, example string) harness.Result {
	s.T.Helper()
	s.Copy("examples/" + example)
	return s.Shell(0, harness.Blocks(s.T, "examples/"+example+"/README.md")[0].Text)
}

func TestBackupRestoreExample(t *testing.T) {
	t.Parallel()
	t.Run("as its README says", func(t *testing.T) {
		t.Parallel()
		readme(harness.NewSite(t), "backup-restore").Says("restoring before-v0.3.0-")
	})
	t.Run("resumed elsewhere", func(t *testing.T) {
		t.Parallel()
		s := server.Site(t)
		s.Copy("examples/backup-restore")
		s.Write("upgrades/v0.3/apply/10-controller.sh", "exit 1\n")
		s.Step(0, "baseline", "v0.2.4")
		s.Step(0, "plan", "--to", "v0.3").Says("v0.2.4 is in v0.2")
		name := regexp.MustCompile(`before-\S+`).FindString(s.Step(1, "upgrade", "--to", "v0.3").Stdout)
		other := s.Elsewhere()
		other.Copy("examples/backup-restore")
		other.Step(0, "upgrade").Says("restoring " + name + ",").Omits("backing up")
	})
	for name, c := range map[string]struct{ baseline, flags, why string }{
		"leaving v0.1":   {"v0.1", "--to v0.3", "only from v0.2, and this leaves v0.1.0"},
		"leaving v0.3.0": {"v0.3.0", "--to v0.3.1", "already seen in v0.3.0"},
		"installing":     {"", "--to v0.3 --install", "an installation runs no migrations"},
		"opting out":     {"v0.2.4", "--to v0.3 --skip migrate/10-backup.sh --reason disposable", "by hand: disposable"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := server.Site(t)
			s.Copy("examples/backup-restore")
			if c.baseline != "" {
				s.Step(0, "baseline", c.baseline)
			}
			offer := s.Shell(0, "step plan "+c.flags).Says(c.why, "only if migrate/10-backup.sh ran, and that is skipped").Offer()
			s.Shell(0, offer).Says("deploying").Omits("backing up", "restoring")
		})
	}
}

func TestWelkinExample(t *testing.T) {
	t.Parallel()
	s := harness.NewSite(t)
	harness.Welkin(s)
	s.Namespace = "kube-system"
	for _, name := range []string{"sc", "wc"} {
		s.Env = append(s.Env, "CK8S_CLUSTER="+name)
		s.UseKubeconfig(new(harness.Server).StartFor(t).Kubeconfig(name))
		s.Kubectl("create", "configmap", "welkin-apps-meta", "--from-literal=version=v0.49")
		blocking := func() string {
			return s.Kubectl("get", "configmap/welkin-apps-upgrade", "--ignore-not-found", "-o", "jsonpath={.data.version} {.data.timestamp}")
		}
		s.Step(0, "baseline", "v0.49.2")
		s.Shell(0, "git commit -q --allow-empty -m 'work on the next release'")
		s.Step(1, "upgrade", "--to", "v0.50").Says("which is no tag of v0.50")
		s.Shell(0, "git reset -q v0.50.0")
		s.Step(0, "prepare", "--to", "v0.50")
		s.Step(0, "abort")
		harness.Equal(t, "welkin-apps-upgrade after abort", blocking(), "")

		s.Write("broken", "")
		s.Step(1, "upgrade", "--to", "v0.50")
		serial := s.Shell(0, "yq .global.ck8sConfigSerial config/"+name+"-config.yaml").Stdout
		harness.Equal(t, "welkin-apps-upgrade", blocking()+"\n", "v0.50 "+serial)
		harness.Equal(t, "welkin-apps-meta", field(s, "configmap/welkin-apps-meta", ".data.version"), "v0.49")
		s.With("CK8S_CLUSTER=other").Step(3, "upgrade")
		s.Remove("broken")
		config := s.Read("config/" + name + "-config.yaml")
		s.Write("config/"+name+"-config.yaml", "global: {ck8sConfigSerial: another}")
		s.Step(1, "upgrade").Says("this config has the serial 'another'")
		s.Write("config/"+name+"-config.yaml", config)
		s.Step(0, "upgrade")
		harness.Equal(t, "welkin-apps-upgrade", blocking(), "")
		harness.Equal(t, "welkin-apps-meta", field(s, "configmap/welkin-apps-meta", ".data.version"), "v0.50")
		prepare, apply := name+":v0.50/prepare:50-init.sh:", name+":v0.50/apply:"
		s.Ran(prepare, prepare, apply+"10-charts.sh:execute", apply+"80-apply.sh:execute", apply+"80-apply.sh:rollback", apply+"80-apply.sh:execute")
	}
	harness.Contains(t, s.Read("config/sc-config.yaml"), "# service cluster")
}

func TestRotationExample(t *testing.T) {
	t.Parallel()
	s := server.Site(t).With("STEP_NAMESPACE=")
	readme(s, "rotation").Says("Nothing changed", "MachineTemplate rotation/workers-ver-1 is next due for renewal")
	s.Namespace = "rotation"

	// A week passes, by way of a shorter age. From here on, sync has only the CronJob's rights.
	const template = "upgrades/v1.0/apply/10-template.yaml"
	s.Write(template, strings.Replace(s.Read(template), "168h", "1s", 1))
	s.Shell(0, s.Step(3, "sync").Says("not the steps that v1.0.0 applied").Offer())
	cronJob := as(s, "system:serviceaccount:rotation:step-sync")
	harness.Slowly(t, "the first version to be pruned", func() bool { return strings.Contains(cronJob.Step(0, "sync").Stdout, "workers-ver-1 pruned") })
	harness.Equal(t, "templates", s.Kubectl("get", "machinetemplates", "-o", "jsonpath={..metadata.name}"), "workers-ver-2 workers-ver-3")
	harness.Equal(t, "the reference", field(s, "machinedeployment/workers", "..infrastructureRef.name"), "workers-ver-3")
}

func TestProvidersExample(t *testing.T) {
	t.Parallel()
	said := readme(server.Site(t), "providers").Says("exit 6", "held for bootstrap, infra")
	harness.Equal(t, "components at v1.1.0", len(regexp.MustCompile(`(?m)^\w+ +current +v1.1.0`).FindAllString(said.Stdout, -1)), 3)
}
