package packages_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/step-upgrade/step/test/harness"
)

// This file is about which packages run.

func TestAPackageNeedsItsKeyOrItsDigest(t *testing.T) {
	s := scriptsOnly(t)
	s.MakeKeys("cosign")
	s.MakeKeys("other")
	signed := pack(s, "signed.tar", "--sign-key", "cosign.key")
	pack(s, "unsigned.tar")
	wrong := "sha256:" + strings.Repeat("0", 64)
	for _, c := range []struct {
		code        int
		flags, says string
	}{
		{3, "--package signed.tar", "Give the maker's public key with --key"},
		{3, "--package signed.tar --key other.pub", "is not signed with this key"},
		{3, "--package signed.tar --key other.pub --digest " + signed.Digest, "is not signed with this key"},
		{3, "--package signed.tar --key cosign.pub --digest " + wrong, "is another package than the digest says"},
		{3, "--package unsigned.tar --key cosign.pub", "has no signature"},
		{2, "--package signed.tar --key cosign.key", "is a private key"},
		{2, "--package signed.tar --key signed.tar", "has no public key"},
		{2, "--package signed.tar --digest sha256:1234", "is not a whole digest"},
		{2, "--package absent.tar --key cosign.pub", "there is no such file"},
		{2, "--package cosign.pub --key cosign.pub", "it is no tar file"},
		{2, "--to v1.1 --key cosign.pub", "--package names none"},
		{2, "--package signed.tar --key cosign.pub --to v1.1.1", "the package has v1.1.0, and not v1.1.1"},
	} {
		s.Shell(c.code, "step upgrade "+c.flags).Says(c.says)
	}
	s.With("COSIGN_PASSWORD=wrong").Step(2, "package", "p.tar", "--sign-key", "cosign.key").Says("COSIGN_PASSWORD")
	s.Ran()

	key := s.Read("cosign.pub")
	s.Write("saved.pub", "\ufeff"+strings.ReplaceAll(s.Read("other.pub")+key, "\n", "\r\n"))
	for _, given := range []string{"saved.pub", "env://KEY", "  " + strings.ReplaceAll(key, "\n", "\n  ")} {
		s.With("KEY="+key).Step(0, "plan", "--package", "signed.tar", "--key", given)
	}
	s.Step(0, "upgrade", "--package", "unsigned.tar", "--digest", signed.Digest)
	s.Ran("migrate/10-data.sh", "apply/10-app.sh")
}

func TestNoPartOfAPackageCanBeChangedOrLost(t *testing.T) {
	s := scriptsOnly(t)
	s.MakeKeys("cosign")
	pack(s, "p.tar", "--sign-key", "cosign.key")
	refused := func(what string) {
		t.Helper()
		r := s.Start("upgrade", "--package", "bad.tar", "--key", "cosign.pub").Wait()
		if (r.Code != 2 && r.Code != 3) || !regexp.MustCompile(`bad.tar.*(altered|cut off|missing|no signature)`).MatchString(r.Stderr) {
			t.Errorf("%s: exit %d: %s", what, r.Code, r.Stderr)
		}
	}
	whole := s.Read("p.tar")
	for _, size := range []int{0, 100, 1024, len(whole) / 2, len(whole) - 1500} {
		s.Write("bad.tar", whole[:size])
		refused(fmt.Sprint("cut off at ", size))
	}
	for blob := range strings.FieldsSeq(s.Shell(0, "mkdir layout && tar -xf p.tar -C layout && cd layout && find blobs -type f -size +2c").Stdout) {
		s.Shell(0, "tar -cf bad.tar -C layout --exclude "+blob+" .")
		refused("without " + blob)
		content := s.Read("layout/" + blob)
		altered := []byte(content)
		altered[len(altered)/2] ^= 1
		s.Write("bad.tar", strings.Replace(whole, content, string(altered), 1))
		refused("with another " + blob)
	}
	s.Ran()
	s.Step(0, "upgrade", "--package", "layout", "--key", "cosign.pub")
	harness.Equal(t, "what is left unpacked", s.Shell(0, `find "$TMPDIR" -name 'step-package-*'`).Stdout, "")
}

func TestTheSignatureOfAnotherPackageDoesNotCount(t *testing.T) {
	s := scriptsOnly(t)
	s.MakeKeys("cosign")
	good := pack(s, "good.tar", "--sign-key", "cosign.key")
	s.Write("upgrades/v1.1/apply/10-app.sh", "touch altered")
	bad := pack(s, "bad.tar")
	s.Shell(0, "mkdir layout && tar -xf good.tar -C layout && tar -xf bad.tar -C layout blobs")
	var index struct {
		Manifests []map[string]json.RawMessage `json:"manifests"`
	}
	harness.Must(t, json.Unmarshal([]byte(strings.Replace(s.Read("layout/index.json"), good.Digest, bad.Digest, 1)), &index))
	index.Manifests[0]["size"] = json.RawMessage(fmt.Sprint(len(s.Read("layout/blobs/sha256/" + bad.Digest[len("sha256:"):]))))
	forged, err := json.Marshal(index)
	harness.Must(t, err)
	s.Write("layout/index.json", string(forged))
	s.Step(3, "upgrade", "--package", "layout", "--key", "cosign.pub").Says("is not signed with this key, or has been altered")
}

func TestCosignAcceptsOurSignatureAndWeAcceptItsOwn(t *testing.T) {
	t.Parallel()
	registry := openRegistry(t)
	for kind, generate := range map[string]string{
		"ecdsa":   "",
		"rsa":     "openssl genrsa -out plain.pem 2048",
		"ed25519": "openssl genpkey -algorithm ed25519 -out plain.pem",
	} {
		t.Run(kind, func(t *testing.T) {
			s := scriptsOnly(t).With("STEP_PLAIN_HTTP=true")
			s.MakeKeys("cosign")
			if generate != "" {
				s.Shell(0, generate)
				s.Tool(0, "cosign", "import-key-pair", "--yes", "--key", "plain.pem", "--output-key-prefix", "cosign")
			}
			ours := registry.Host + "/" + kind + "/ours:v1.1"
			pack(s, "oci://"+ours, "--sign-key", "cosign.key")
			s.Tool(0, "cosign", "verify", "--key", "cosign.pub", "--insecure-ignore-tlog", ours)
			s.Step(0, "plan", "--package", "oci://"+ours, "--key", "cosign.pub")

			for _, bundled := range []string{"true", "false"} {
				theirs := registry.Host + "/" + kind + "/" + bundled + ":v1.1"
				p := pack(s, "oci://"+theirs)
				s.Step(3, "plan", "--package", "oci://"+theirs, "--key", "cosign.pub").Says("has no signature")
				s.Tool(0, "cosign", "sign", "--yes", "--key", "cosign.key", "--use-signing-config=false", "--tlog-upload=false",
					"--new-bundle-format="+bundled, theirs+"@"+p.Digest)
				s.Step(0, "mirror", registry.Host+"/"+kind+"/site-"+bundled, "--with-package", "--package", "oci://"+theirs, "--key", "cosign.pub")
				if kind != "ed25519" { // cosign 3.0 does not accept all that it signs with such a key.
					s.Tool(0, "cosign", "verify", "--key", "cosign.pub", "--insecure-ignore-tlog", registry.Host+"/"+kind+"/site-"+bundled+"/packages/default:v1.1.0")
				}
			}
		})
	}
}

func TestAnAttestationIsNoSignature(t *testing.T) {
	s := scriptsOnly(t).With("STEP_PLAIN_HTTP=true")
	s.MakeKeys("cosign")
	ref := openRegistry(t).Host + "/shop:v1.1"
	p := pack(s, "oci://"+ref)
	s.Write("scan.json", `{"passed": false}`)
	s.Tool(0, "cosign", "attest", "--yes", "--key", "cosign.key", "--use-signing-config=false", "--tlog-upload=false", "--predicate", "scan.json", ref+"@"+p.Digest)
	s.Step(3, "plan", "--package", "oci://"+ref, "--key", "cosign.pub").Says("is not signed with this key")
}

func TestCraneAndOrasCopyAPackage(t *testing.T) {
	s := inCluster(t)
	registry := openRegistry(t)
	app := registry.Push("vendor/app:v1", []byte("a layer"))
	s.Write("upgrades/v1.0/apply/10-app.yaml", workload("app", app, app))
	s.MakeKeys("cosign")
	p := pack(s, "p.tar", "--with-images", "--sign-key", "cosign.key")
	at := func(name string) string { return registry.Host + "/" + name + ":v1" }

	s.Tool(0, "oras", "cp", "-r", "--to-plain-http", "--from-oci-layout", "p.tar:v1.0.0", at("first"))
	s.Tool(0, "cosign", "verify", "--key", "cosign.pub", "--insecure-ignore-tlog", at("first"))
	s.Tool(0, "oras", "cp", "-r", "--from-plain-http", "--to-oci-layout", at("first"), "folder:v1")
	s.Step(0, "validate", "--package", "folder", "--key", "cosign.pub")
	s.Tool(0, "crane", "copy", at("first"), at("second"))
	s.Step(3, "validate", "--package", "oci://"+at("second"), "--key", "cosign.pub").Says("has no signature")
	s.Tool(0, "crane", "copy", "--all-tags", registry.Host+"/first", registry.Host+"/third")
	s.Step(0, "validate", "--package", "oci://"+at("third"), "--key", "cosign.pub")

	site := openRegistry(t)
	s.Step(0, "mirror", site.Host+"/shop", "--package", "oci://"+at("second"), "--digest", p.Digest)
	harness.Equal(t, "the image", site.Digest(site.Mirrored("shop", app)), registry.Digest(app))
}

func TestSignaturesAreFoundOnALaterPageOfReferrers(t *testing.T) {
	s := scriptsOnly(t).With("STEP_PLAIN_HTTP=true")
	s.MakeKeys("cosign")
	registry := openRegistry(t)
	ref := registry.Host + "/shop:v1.1"
	tag := strings.Replace(pack(s, "oci://"+ref, "--sign-key", "cosign.key").Digest, ":", "-", 1)
	referrers := s.Tool(0, "crane", "manifest", registry.Host+"/shop:"+tag).Stdout
	registry.Inject(func(w http.ResponseWriter, r *http.Request) bool {
		w.Header().Set("Content-Type", "application/vnd.oci.image.index.v1+json")
		switch {
		case strings.Contains(r.URL.Path, tag):
			w.WriteHeader(http.StatusNotFound)
		case !strings.Contains(r.URL.Path, "/referrers/"):
			w.Header().Del("Content-Type")
			return false
		case r.URL.Query().Has("page"):
			fmt.Fprint(w, referrers)
		default:
			w.Header().Set("Link", "<"+r.URL.Path+`?page=2>; rel="next"`)
			fmt.Fprint(w, `{"schemaVersion": 2, "manifests": []}`)
		}
		return true
	})
	s.Step(0, "plan", "--package", "oci://"+ref, "--key", "cosign.pub")
}

// The package in testdata/format1 is stored data. Never write it again.
func TestAPackageOfFormat1Runs(t *testing.T) {
	t.Parallel()
	s := harness.FileSite(t)
	s.Copy("test/packages/testdata/format1")
	s.Step(0, "baseline", "v1.0", "--name", "platform")
	s.Step(0, "upgrade", "--package", "platform.tar", "--key", "cosign.pub", "--cluster-name", "acme").Says("platform: v1.1.2 is applied")
	harness.Equal(t, "what ran", s.Read("said"), "hello acme.example\n")
	site := openRegistry(t)
	s.Step(0, "mirror", site.Host, "--package", "platform.tar", "--key", "cosign.pub", "--plain-http").Says("has 1 image")
}
