//go:build bench

package bench_test

import (
	"crypto/rand"
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/step-upgrade/step/test/harness"
)

// BenchmarkPackages shares 2 GiB in 20 images among its rows. It goes to the registries directly, past their fronts.
func BenchmarkPackages(b *testing.B) {
	const images, rounds = 20, 3
	s := harness.FileSite(b).With("STEP_PLAIN_HTTP=true")
	source := harness.StartRegistry(b, harness.RegistryOptions{})
	var refs []string
	for i := range images {
		layers := [][]byte{make([]byte, 80<<20), make([]byte, 20<<20), make([]byte, 2<<30/images-100<<20)}
		for _, layer := range layers {
			rand.Read(layer)
		}
		refs = append(refs, strings.Replace(source.Push(fmt.Sprintf("vendor/app%d:v1", i), layers...), source.Host, source.Direct, 1))
	}
	s.Copy("examples/demo")
	s.Write("upgrades/v1.1/release.yaml", "images: {extra: ['"+strings.Join(refs, "', '")+"']}")
	s.MakeKeys("cosign")
	s.Step(0, "package", "p.tar", "--to", "v1.1", "--with-images", "--sign-key", "cosign.key")
	fromPackage := []string{"--package", "p.tar", "--key", "cosign.pub"}

	var peak int64
	mirror := func(flags ...string) func(string) {
		return func(registry string) {
			p := s.Start(append([]string{"mirror", registry + "/site"}, flags...)...)
			peak = max(peak, peakKiB(p))
			p.Exits(0)
		}
	}
	crane := func(registry string) {
		for _, ref := range refs {
			s.Tool(0, "crane", "copy", ref, strings.Replace(ref, source.Direct, registry+"/site", 1))
		}
	}
	intoEmpty := func(copyTo func(registry string)) time.Duration {
		site := harness.StartRegistry(b, harness.RegistryOptions{})
		defer site.Stop()
		syscall.Sync()
		return harness.Stopwatch(func() { copyTo(site.Direct) })
	}
	var ours, unpacked, cranes []time.Duration
	for range rounds {
		ours = append(ours, intoEmpty(mirror("--to", "v1.1")))
		unpacked = append(unpacked, intoEmpty(mirror(fromPackage...)))
		cranes = append(cranes, intoEmpty(crane))
	}
	b.Run("mirror from the source", func(b *testing.B) { ratio(b, 1, harness.Median(ours), harness.Median(cranes)) })
	b.Run("mirror from the package", func(b *testing.B) { ratio(b, 1, harness.Median(unpacked), harness.Median(cranes)) })
	b.Run("memory of mirror", func(b *testing.B) { harness.Row(b, float64(peak)/1024, 150, "MiB", "the most of any round") })
	b.Run("opening", func(b *testing.B) {
		s.Step(0, "baseline", "v1.0")
		var with, without []time.Duration
		for range 21 {
			with = append(with, timedIn(s, append([]string{harness.Binary(), "plan"}, fromPackage...)))
			without = append(without, timedIn(s, []string{harness.Binary(), "plan", "--to", "v1.1"}))
		}
		added := harness.Median(with) - harness.Median(without)
		harness.Row(b, added.Seconds()*1000, 100, "ms", fmt.Sprintf("%s beside %s", harness.Median(with), harness.Median(without)))
	})
}
