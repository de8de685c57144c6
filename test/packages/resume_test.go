package packages_test

import (
	"fmt"
	"os"
	"syscall"
	"testing"

	"github.com/step-upgrade/step/test/harness"
)

// This file is about upgrades that run from more than one package.

func TestStatusOffersThePackageByItsDigest(t *testing.T) {
	s := scriptsOnly(t).With("STEP_PLAIN_HTTP=true")
	s.MakeKeys("cosign")
	ref := "oci://" + openRegistry(t).Host + "/shop:v1.1"
	first := pack(s, ref, "--sign-key", "cosign.key")
	site := s.Elsewhere()
	site.Write("fail-10-app.sh", "")
	site.Step(1, "upgrade", "--package", ref, "--key", s.Path("cosign.pub")).Says("@" + first.Digest)
	site.Ran("migrate/10-data.sh", "apply/10-app.sh")
	s.Write("upgrades/v1.1/apply/10-app.sh", "exit 9")
	pack(s, ref, "--sign-key", "cosign.key")

	laptop := s.Elsewhere()
	laptop.Shell(0, laptop.Step(0, "status").Says("the package oci://", first.Digest).Offer())
	laptop.Ran("apply/10-app.sh")
}

func TestAnotherPackageIsJudgedAsAnotherCheckout(t *testing.T) {
	s := scriptsOnly(t)
	older := pinned(s, "older.tar")
	s.Scripts("v1.1/apply/20-more.sh")
	began := pinned(s, "began.tar", "--to", "v1.1.1")
	lacking := func() string {
		s.Remove("upgrades/v1.1/apply/20-more.sh")
		defer s.Scripts("v1.1/apply/20-more.sh")
		return pinned(s, "lacking.tar", "--to", "v1.1.1")
	}()
	s.Write("upgrades/v1.1/apply/10-app.sh", "true")
	fixed := pinned(s, "fixed.tar", "--to", "v1.1.2")
	s.Write("upgrades/v1.1/migrate/10-data.sh", "true")
	edited := pinned(s, "edited.tar", "--to", "v1.1.1")

	site := s.Elsewhere()
	site.Write("fail-10-app.sh", "")
	site.Step(1, "upgrade", "--package", began)
	site.Ran("migrate/10-data.sh", "apply/10-app.sh")
	site.Step(3, "upgrade", "--package", older)
	site.Step(3, "upgrade", "--package", lacking).Says("lacks steps", "the package "+began)
	site.Step(3, "upgrade", "--package", edited).Says("migrate/10-data.sh")
	site.Step(0, "upgrade", "--package", fixed).Says("v1.1.2 is applied")
	site.Ran("apply/20-more.sh")
	site.Step(0, "check", "--package", fixed)
	site.Step(3, "check", "--package", began)
}

func TestARollbackTakesTheEarlierPackage(t *testing.T) {
	t.Parallel()
	s := harness.FileSite(t)
	s.MakeKeys("cosign")
	s.Write("upgrades/v1.0/apply/10-app.sh", "echo first >running")
	pack(s, "first.tar", "--sign-key", "cosign.key")
	s.Write("upgrades/v1.0/apply/10-app.sh", "echo patch >running")
	pack(s, "patch.tar", "--to", "v1.0.1", "--sign-key", "cosign.key")
	site := s.Elsewhere().With("STEP_KEY=" + s.Path("cosign.pub"))
	site.Step(0, "upgrade", "--install", "--package", s.Path("first.tar"))
	site.Step(0, "upgrade", "--package", s.Path("patch.tar"))

	offer := site.Step(3, "rollback", "--reason", "bad", "--package", s.Path("patch.tar")).Says("Take them from that package").Offer()
	site.Step(3, "rollback", "--reason", "bad", "--package", s.Path("patch.tar"), "--previous", s.Path("patch.tar"))
	site.Shell(0, offer).Says("v1.0.0 is applied, rolled back from v1.0.1")
	harness.Equal(t, "what runs", site.Read("running"), "first\n")
	site.Step(0, "verify", "--package", s.Path("first.tar"))
}

func TestTheShopLivesOnPackagesAlone(t *testing.T) {
	t.Parallel()
	source := openRegistry(t)
	busybox := source.Push("library/busybox:1.37", []byte("a layer"))
	site := server.Site(t)
	vendor := harness.NewSite(t)
	vendor.Copy("examples/shop")
	vendor.MakeKeys("cosign")
	vendor.Shell(0, fmt.Sprintf(`grep -rl . upgrades | xargs sed -i -E 's/(amespace:|-n) shop/\1 %s/; s|docker.io/library/busybox:1.37|%s|'`, site.Namespace, busybox))
	vendor.Write("upgrades/v1.1/apply/05-wait.sh", harness.Traced)
	for _, v := range []string{"v1.0", "v1.1"} {
		pack(vendor, site.Path(v+".tar"), "--to", v, "--cluster-name", "staging", "--with-images", "--sign-key", "cosign.key", "--plain-http")
	}
	want := source.Digest(busybox)
	source.Stop()
	site.Write("cosign.pub", vendor.Read("cosign.pub"))
	harness.Must(t, os.RemoveAll(vendor.Path("upgrades")))

	registry := harness.StartRegistry(t, harness.RegistryOptions{Secure: true})
	site.Shell(0, `mkdir bin && for program in sh sleep kubectl; do ln -s "$(command -v $program)" bin/; done`)
	site = site.With(registry.Env...)
	bare := site.With("PATH="+site.Path("bin"), "STEP_TEST=1", "STEP_KEY=cosign.pub", "STEP_CLUSTER_NAME=staging")
	actAsControllers(site)
	bare.Step(0, "mirror", registry.Host+"/shop", "--package", "v1.1.tar").Says("has 1 image")
	bare.Step(0, "upgrade", "--install", "--package", "v1.0.tar", "--registry", registry.Host+"/shop")
	moved := registry.Mirrored("shop", busybox) + "@" + want
	harness.Equal(t, "the image", imageOf(site, "web"), moved)

	site.Write("hold-05-wait.sh", "")
	killed := bare.Start("upgrade", "--package", "v1.1.tar")
	site.AwaitStep("apply/05-wait.sh")
	killed.Signal(syscall.SIGKILL)
	killed.Wait()
	site.Remove("hold-05-wait.sh")
	bare.Step(0, "upgrade", "--package", "v1.1.tar", "--wait", "1m").Says("v1.1.0 is applied").Omits("30-cents.yaml started", "cannot tell")
	harness.Equal(t, "the Job's image", field(site, "job/cents", ".spec.template.spec.containers[0].image"), moved)

	bare.Step(0, "rollback", "--package", "v1.1.tar", "--reason", "slow").Says("v1.0.0 is applied")
	harness.Equal(t, "the down step's image", field(site, "job/euros", ".spec.template.spec.containers[0].image"), moved)
	harness.Equal(t, "the image after the rollback", imageOf(site, "web"), moved)
	bare.Step(0, "verify", "--package", "v1.0.tar", "--wait", "1m")
}

func TestAPackageIsTestedAsATreeIs(t *testing.T) {
	t.Parallel()
	s := harness.NewSite(t).With("KUBEBUILDER_ASSETS=" + os.Getenv("KUBEBUILDER_ASSETS"))
	s.Binary = harness.PlainBinary()
	s.Write("lib/add.sh", "echo line >>data")
	s.Write("upgrades/v1.0/apply/10-app.sh", "true")
	s.Write("upgrades/v1.1/migrate/10-data.sh", `. "$STEP_RELEASE_DIR/../../lib/add.sh"`)
	s.Elsewhere().Step(1, "test", "--package", pinned(s, "p.tar")).Says("migrate/10-data.sh is unsafe", "--package")
}

func TestWhatScriptsWriteIntoAPackageIsNotLost(t *testing.T) {
	t.Parallel()
	s := harness.FileSite(t)
	s.Write("upgrades/v1.0/prepare/10-list.sh", `echo one >"$STEP_RELEASE_DIR/todo.txt"`)
	s.Write("upgrades/v1.0/apply/10-work.sh", `cat "$STEP_RELEASE_DIR"/todo.* >>trace || true; echo rows >"$STEP_RELEASE_DIR/../backup.sql"`)
	site := s.Elsewhere().With("STEP_PACKAGE=" + pinned(s, "p.tar"))
	site.Step(0, "prepare", "--install")
	offer := site.Step(3, "apply").Says("lacks the edits that prepare made", "todo.txt").Offer()
	site.Shell(0, offer).Says("scripts have written into the unpacked package", "backup.sql")
	site.Ran("one")
	site.Shell(0, `cat "$TMPDIR"/step-package-*/*/backup.sql`).Says("rows")
}

func TestAnOpenRollbackOffersThePackageOfItsDownSteps(t *testing.T) {
	t.Parallel()
	s := harness.FileSite(t)
	s.Write("upgrades/v1.0/apply/10-app.sh", "true")
	site := s.Elsewhere()
	first := pinned(s, "first.tar")
	s.Write("upgrades/v1.0/migrate/10-up.sh", "# step: rollback _down.sh\ntrue")
	s.Write("upgrades/v1.0/migrate/_down.sh", "test -e mended")
	patch := pinned(s, "patch.tar", "--to", "v1.0.1")
	site.Step(0, "upgrade", "--install", "--package", first)
	site.Step(0, "upgrade", "--package", patch)
	site.Step(1, "rollback", "--reason", "bad", "--package", patch, "--previous", first)
	site.Write("mended", "")
	site.Shell(0, site.Step(0, "status").Offer()).Says("v1.0.0 is applied")
	site.Step(0, "history").Says("package " + first[len(first)-71:][:19])
}

func TestARefusedRunReportsItsOwnPackage(t *testing.T) {
	s := scriptsOnly(t)
	open := pinned(s, "open.tar")
	s.Scripts("v1.2/apply/10-app.sh")
	later := pinned(s, "later.tar")
	s.Write("fail-10-app.sh", "")
	s.Step(1, "upgrade", "--package", open)
	s.With("GITHUB_ACTIONS=true", "GITHUB_OUTPUT="+s.Path("outputs")).Step(0, "status", "--package", later)
	harness.Contains(t, s.Read("outputs"), later)
}
