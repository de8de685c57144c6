package project_test

import (
	"os"
	"runtime"
	"testing"

	"github.com/step-upgrade/step/test/harness"
)

// Builds that users install work away from the checkout, and know their version.
func TestInstalledBuilds(t *testing.T) {
	harness.SkipIfShort(t, "two more builds")
	t.Parallel()
	for name, install := range map[string]string{
		"make dist": `make -C "$ROOT" dist VERSION=v0.9.1 DIST="$PWD/dist" PLATFORMS=$PLATFORM
			(cd dist && shasum -a 256 -c checksums.txt) && tar -xzf dist/step_v0.9.1_*.tar.gz`,
		// Go takes the module from a local git URL, and its dependencies from the module cache.
		"go install": `git init -q repo && cp -R "$ROOT"/{go.mod,go.sum,cmd,internal} repo
			git -C repo add . && git -C repo -c user.name=test -c user.email=test@example.com commit -qm copy && git -C repo tag $TAG
			export GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0="url.file://$PWD/repo.insteadOf" GIT_CONFIG_VALUE_0=https://github.com/step-upgrade/step
			cache=$(go env GOMODCACHE)
			GOMODCACHE=$PWD/modules GOPROXY=file://$cache/cache/download GOPRIVATE=github.com/step-upgrade GOSUMDB=off GOBIN=$PWD \
				CGO_ENABLED=0 GOFLAGS="-trimpath -modcacherw" go install github.com/step-upgrade/step/cmd/step@$TAG`,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := harness.FileSite(t)
			build := s.With(os.Environ()...).With("ROOT="+harness.Root(), "TAG=v0.9.1", "PLATFORM="+runtime.GOOS+"/"+runtime.GOARCH)
			// Not through the harness, whose patience a first compilation may outlast.
			if output, err := build.Command("bash", "-ec", install).CombinedOutput(); err != nil {
				t.Fatalf("%v\n%s", err, output)
			}
			s.Shell(0, "./step version; ./step init; ./step upgrade --to v1.0 --install").Says("step v0.9.1 ", "v1.0.0 is applied")
		})
	}
}
