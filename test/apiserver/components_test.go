package apiserver_test

import (
	"strings"
	"testing"

	"github.com/step-upgrade/step/test/harness"
)

func providers(t *testing.T) *harness.Site {
	t.Helper()
	t.Parallel()
	s := server.Site(t)
	s.Copy("examples/providers")
	for _, name := range []string{"core", "infra", "bootstrap"} {
		s.Step(0, "baseline", "v1.0", "--dir", name)
	}
	return s
}

// component writes a tree with the given release.yaml for v1.0 and v1.1, and records v1.0.
func component(s *harness.Site, name, old, next string) *harness.Site {
	s.Write(name+"/step.yaml", "name: "+name)
	s.Write(name+"/v1.0/release.yaml", old)
	s.Write(name+"/v1.1/release.yaml", next)
	s.Write(name+"/v1.1/apply/10-"+name+".sh", harness.Traced)
	own := s.With("STEP_DIR=" + name)
	own.Step(0, "baseline", "v1.0")
	return own
}

func TestAJointMoveInAnyOrder(t *testing.T) {
	t.Parallel()
	for _, order := range []string{
		"core infra bootstrap", "infra core bootstrap", "bootstrap core infra",
		"core bootstrap infra", "infra bootstrap core", "bootstrap infra core",
	} {
		t.Run(order, func(t *testing.T) {
			s := providers(t)
			var runners []*harness.Process
			for i, name := range strings.Fields(order) {
				if runners = append(runners, s.Start("upgrade", "--to", "v1.1", "--dir", name, "--wait", "5m")); i < 2 {
					runners[i].AwaitLog("is held")
				}
			}
			for _, runner := range runners {
				runner.Exits(0).Says("v1.1.0 is applied")
			}
		})
	}
}

func TestCoreAloneIsHeld(t *testing.T) {
	s := providers(t).With("STEP_DIR=core")
	const why = "is at v1.0.0, which speaks capi/v1beta1; it must prepare a release that speaks or accepts capi/v1beta2"
	s.Step(6, "plan", "--to", "v1.1").Says("apply/10-deploy.sh", "infra", "bootstrap", why)
	s.Step(6, "upgrade", "--to", "v1.1", "--wait", "1s").Says("checking core", why).Omits("deploying")
	s.Step(0, "status").Says("held for bootstrap, infra", why)
	harness.Equal(t, "phase", s.Status().Phase, "prepared")

	// Doing a step by hand is no way around the hold, and a waiting run does not reopen what was aborted.
	s.Step(0, "resolve", "apply/10-deploy.sh", "--done", "--reason", "by hand")
	waiting := s.Start("upgrade", "--wait", "5m")
	waiting.AwaitLog("is held")
	s.Step(0, "abort", "--restored", "--reason", "not today")
	waiting.Exits(3).Says("closed while this run waited")
}

func TestAbortIsRefusedOnceAPeerRelies(t *testing.T) {
	s := providers(t)
	for _, name := range []string{"core", "infra", "bootstrap"} {
		s.Step(0, "prepare", "--to", "v1.1", "--dir", name)
	}
	s.Step(0, "abort", "--dir", "infra")
	s.Step(6, "apply", "--dir", "core")
	s.Step(0, "prepare", "--to", "v1.1", "--dir", "infra")
	s.Step(0, "apply", "--dir", "core")
	s.Shell(0, s.Step(3, "abort", "--dir", "infra").Says("rely on infra reaching v1.1.0", "core").Offer())
}

func TestRequirements(t *testing.T) {
	t.Parallel()
	t.Run("no record holds", func(t *testing.T) {
		s := site(t)
		addon := component(s, "addon", "", `requires: {core: ">=v1.1", kubernetes: ">=1.20"}`)
		addon.Step(6, "upgrade", "--to", "v1.1").Says("has no record; it must reach >=v1.1").Omits("kubernetes")
		core := component(s, "core", "", "")
		waiting := addon.Start("upgrade", "--wait", "5m")
		waiting.AwaitLog("core must reach >=v1.1")
		core.Step(0, "upgrade", "--to", "v1.1")
		waiting.Exits(0)
		s.Ran("apply/10-core.sh", "apply/10-addon.sh")
	})
	t.Run("kubernetes", func(t *testing.T) {
		component(site(t), "app", "", `requires: {kubernetes: ">=9.0"}`).Step(6, "upgrade", "--to", "v1.1").Says("kubernetes", "is at v1.")
	})
	t.Run("a peer's requirement holds, and a stranger's does not", func(t *testing.T) {
		s := site(t)
		core := component(s, "core", "", "")
		addon := component(s, "addon", `requires: {core: v1.0, missing: v9.9}`, `requires: {core: ">=v1.0"}`)
		component(s, "stranger", "", "").Step(0, "upgrade", "--to", "v1.1")
		core.Step(6, "upgrade", "--to", "v1.1").Says("addon", "requires core v1.0")
		addon.Step(0, "upgrade", "--to", "v1.1")
		core.Step(0, "upgrade")
	})
	t.Run("a retired peer", func(t *testing.T) {
		s := site(t)
		core := component(s, "core", "", "")
		component(s, "addon", `requires: {core: v1.0}`, "")
		core.Step(6, "upgrade", "--to", "v1.1")
		s.Shell(0, strings.ReplaceAll(harness.BlockUnder(t, "docs/components.md", "Retiring a component", "sh"), "kube-system", s.Namespace))
		core.Step(0, "upgrade")
	})
	t.Run("cycle", func(t *testing.T) {
		s := site(t)
		a, b := component(s, "a", "", `requires: {b: ">=v1.1"}`), component(s, "b", "", `requires: {a: ">=v1.1"}`)
		waiting := a.Start("upgrade", "--to", "v1.1", "--wait", "1h")
		waiting.AwaitLog("is held")
		b.Step(6, "upgrade", "--to", "v1.1", "--wait", "1h").Says("cycle", "b -> a -> b")
		offer := waiting.Exits(6).Says("a -> b -> a").Offer()
		s.Write("a/v1.1/release.yaml", "")
		s.Shell(0, offer)
	})
}

func TestUnseenPeersFailClosed(t *testing.T) {
	s := site(t, "v1.1/apply/10-a.sh")
	as(s, "no-list", "get", "create", "update").Step(5, "upgrade", "--to", "v1.1").Says(`the right to "list" configmaps`)
	component(s, "peer", "", "")
	s.Kubectl("patch", "configmap/step-peer", "-p", `{"data":{"record":"?"}}`)
	s.Shell(0, s.Step(5, "upgrade", "--to", "v1.1").Says("step-peer", "corrupt").Offer()).Says("unreadable")
	s.Ran()
}

func TestStatusOfAFleet(t *testing.T) {
	s := site(t)
	relay, down := server.Relay(t, 0)
	relay.Set(harness.Drop)
	config := server.Kubeconfig("up")
	config.Clusters["relay"], config.AuthInfos["relay"], config.Contexts["relay"] = down.Clusters["relay"], down.AuthInfos["relay"], down.Contexts["relay"]
	s.UseKubeconfig(config)
	s.Step(0, "status", "--all-contexts").Says("relay    default  unreachable", "up       default  current      v1.0.0")
}
