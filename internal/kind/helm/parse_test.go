package helm

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	releaseutil "helm.sh/helm/v4/pkg/release/v1/util"
	"pgregory.net/rapid"
)

func TestAManifestIsSplitAsHelmDoes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		manifest := strings.Join(rapid.SliceOf(rapid.SampledFrom([]string{"---", "-", "\n", "\r\n", " ", "\t", "a: b"})).Draw(t, "pieces"), "")
		byKey := releaseutil.SplitManifests(manifest)
		var want []string
		for i := range len(byKey) {
			want = append(want, byKey[fmt.Sprint("manifest-", i)])
		}
		if got := inOrder(manifest); !slices.Equal(got, want) {
			t.Fatalf("got %q, want %q", got, want)
		}
	})
}
